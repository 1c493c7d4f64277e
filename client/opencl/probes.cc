#include "client/opencl/probes.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "client/opencl/functions.h"
#include "client/output/output.h"
#include "common/text.h"

namespace pmud {
namespace {

constexpr const char* kLayersVariable = "OPENCL_LAYERS";

PlannedSpec SpecFor(const ClFunction& function, FoundSpec library) {
  library.where = function.name;
  pb::Spec settings;
  for (const std::string_view capture : Split(function.captures, ' '))
    settings.add_captures(std::string(capture));
  if (function.event_arg > 0)
    settings.add_captures(fmt::format("event=*arg{}:ptr@return", function.event_arg));
  if (function.error_arg > 0)
    settings.add_captures(fmt::format("error=*arg{}:int@return", function.error_arg));
  const bool is_dlsym = function.kind == ClCallKind::kLookup;
  if (!is_dlsym)
    settings.add_captures(function.error_arg > 0 ? "retval=retval:ptr" : "retval=retval:int");
  settings.set_filter(std::string(function.filter));
  // The loader's entry points leave by an indirect jump, and nothing unwinds through this C
  // interface, so uretprobes suit them. But dlsym looks at its return address, which a uretprobe
  // would change.
  settings.set_uretprobe(!is_dlsym);
  // An older library lacks some of the functions, but one without the first is no OpenCL library.
  settings.set_is_optional(function.name != AllClFunctions().front().name);
  return {std::move(library), settings};
}

// A program may ask dlopen for either name, and they may be two files.
Result<FoundSpec> FindLoader(FileFinder& finder) {
  FoundSpec loader{.label = "libOpenCL"};
  for (const char* spec : {"libOpenCL.so.1:*", "libOpenCL.so:*"}) {
    const Result<FoundSpec> found = finder.Find(spec);
    if (found.ok()) AddNewElfFiles(found->files, loader.files);
  }
  if (!loader.files.empty()) return loader;
  return Fail(
      "no OpenCL library was found: there is no libOpenCL.so.1 in the target or on this system. "
      "Install a loader, such as ocl-icd-libopencl1, or name a vendor's library with --library.");
}

// OpenCL has no way to ask this. But a loader that supports layers has the name of their variable
// in its file.
bool SupportsLayers(const FoundFile& loader) {
  constexpr off_t kChunkBytes = off_t{1} << 20;
  const std::string_view name = kLayersVariable;
  // The chunks overlap, so that a name across a boundary is found too.
  std::string chunk(kChunkBytes + name.size(), '\0');
  for (off_t offset = 0;; offset += kChunkBytes) {
    const ssize_t size = pread(loader.fd->get(), chunk.data(), chunk.size(), offset);
    if (size <= 0) return false;
    if (std::string_view(chunk.data(), size).find(name) != std::string_view::npos) return true;
  }
}

Result<> CheckLoaderSupportsLayers(const FoundSpec& loader) {
  for (const FoundFile& file : loader.files) {
    if (SupportsLayers(file)) continue;
    // The first file is the one that programs are linked with.
    if (&file == &loader.files.front()) {
      return Fail(
          "--device-time needs a loader with layers, and {} has none, like NVIDIA's. Put the "
          "folder of ocl-icd 2.3 or of Khronos's loader first in LD_LIBRARY_PATH, or leave out "
          "--device-time.",
          file.path);
    }
    Say(fmt::format("{} has no layers, so calls through it will have no device times.", file.path));
  }
  return Ok{};
}

// The layer is in ../lib, as seen from this program, both when installed and in the build folder.
Result<std::string> LayerPath() {
  std::error_code error;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
  const std::string layer = program.parent_path().parent_path() / "lib/libpmud_opencl_layer.so";
  if (!std::filesystem::exists(layer, error))
    return Fail("--device-time needs {}, which is missing. Build all of pmud.", layer);
  if (layer.find(':') != std::string::npos)
    return Fail("OPENCL_LAYERS cannot name {}, which has a colon. Move pmud.", layer);
  return layer;
}

Result<FoundSpec> FindLayer(FileFinder& finder) {
  PMUD_ASSIGN(const std::string path, LayerPath());
  PMUD_ASSIGN(FoundSpec layer, finder.Find(path + ":*"));
  layer.label = "layer";
  return layer;
}

}  // namespace

Result<std::vector<PlannedSpec>> OpenClSpecs(const OpenClOptions& options, FileFinder& finder) {
  PMUD_ASSIGN(const FoundSpec library,
              options.library.empty() ? FindLoader(finder) : finder.Find(options.library + ":*"));
  if (options.device_time) PMUD_TRY(CheckLoaderSupportsLayers(library));
  std::vector<PlannedSpec> specs;
  for (const ClFunction& function : AllClFunctions()) {
    const ClCallKind kind = function.kind;
    if (kind == ClCallKind::kLookup) {
      if (!options.lookups) continue;
      PMUD_ASSIGN(const FoundSpec libc, finder.Find("libc:*"));
      specs.push_back(SpecFor(function, libc));
    } else if (kind == ClCallKind::kLayerEnqueued || kind == ClCallKind::kLayerRan) {
      if (!options.device_time) continue;
      PMUD_ASSIGN(const FoundSpec layer, FindLayer(finder));
      specs.push_back(SpecFor(function, layer));
    } else {
      specs.push_back(SpecFor(function, library));
    }
  }
  return specs;
}

Result<> AddLayerToEnvironment() {
  PMUD_ASSIGN(const std::string layer, LayerPath());
  const char* value = std::getenv(kLayersVariable);
  const std::string others = value == nullptr ? "" : value;
  if (std::ranges::count(Split(others, ':'), layer) > 0) return Ok{};
  const std::string layers = others.empty() ? layer : layer + ':' + others;
  setenv(kLayersVariable, layers.c_str(), /*replace=*/1);
  return Ok{};
}

}  // namespace pmud
