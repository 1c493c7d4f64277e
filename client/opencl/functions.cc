#include "client/opencl/functions.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "client/output/output.h"
#include "common/text.h"

namespace pmud {
namespace {

using enum ClRole;

struct ClFunction {
  std::string_view name;
  ClRole role;
  // As after -a, with a space between two.
  std::string_view captures;
  // Which argument points to the event, and which to the error code. Without the latter, the
  // function returns it.
  int event = 0;
  int error = 0;
  std::string_view filter;
};

// Sizes are taken one by one, which costs a launch less than arrays would.
constexpr std::string_view kLaunchCaptures =
    "queue=arg0:ptr kernel=arg1:ptr work_dim=arg2:u32 "
    "offset0=*arg3:u64 offset1=*(arg3+8):u64 offset2=*(arg3+16):u64 "
    "global0=*arg4:u64 global1=*(arg4+8):u64 global2=*(arg4+16):u64 "
    "local0=*arg5:u64 local1=*(arg5+8):u64 local2=*(arg5+16):u64";
constexpr std::string_view kReadCaptures =
    "queue=arg0:ptr buffer=arg1:ptr blocking=arg2:u32 bytes=arg4:u64";
constexpr std::string_view kRectCaptures =
    "queue=arg0:ptr buffer=arg1:ptr blocking=arg2:u32 bytes=*arg5**(arg5+8)**(arg5+16):u64";
static_assert(kKernelWords == 32);

constexpr auto kFunctions = std::to_array<ClFunction>({
    {"clEnqueueNDRangeKernel", kLaunch, kLaunchCaptures, 8},
    {"clEnqueueTask", kLaunch, "queue=arg0:ptr kernel=arg1:ptr", 4},
    {"clEnqueueReadBuffer", kTransfer, kReadCaptures, 8},
    {"clEnqueueWriteBuffer", kTransfer, kReadCaptures, 8},
    {"clEnqueueReadBufferRect", kTransfer, kRectCaptures, 13},
    {"clEnqueueWriteBufferRect", kTransfer, kRectCaptures, 13},
    {"clEnqueueCopyBuffer", kTransfer, "queue=arg0:ptr buffer=arg1:ptr to=arg2:ptr bytes=arg5:u64",
     8},
    {"clEnqueueCopyBufferRect", kTransfer,
     "queue=arg0:ptr buffer=arg1:ptr to=arg2:ptr bytes=*arg5**(arg5+8)**(arg5+16):u64", 12},
    {"clEnqueueFillBuffer", kTransfer, "queue=arg0:ptr buffer=arg1:ptr bytes=arg5:u64", 8},
    {"clEnqueueMapBuffer", kTransfer,
     "queue=arg0:ptr buffer=arg1:ptr blocking=arg2:u32 bytes=arg5:u64", 8, 9},
    {"clEnqueueUnmapMemObject", kTransfer, "queue=arg0:ptr buffer=arg1:ptr", 5},
    {"clEnqueueSVMMemcpy", kTransfer, "queue=arg0:ptr blocking=arg1:u32 bytes=arg4:u64", 7},
    {"clFinish", kWait, "queue=arg0:ptr"},
    {"clWaitForEvents", kWait, "events=arg0:u32"},
    {"clCreateProgramWithSource", kProgram, "count=arg1:u32 cl=arg2:strs[count,arg3]", 0, 4},
    {"clCreateProgramWithBinary", kProgram, "count=arg1:u32 bin=arg4:bufs[count,arg3]", 0, 6},
    {"clCreateProgramWithIL", kProgram, "spv=arg1:bytes[arg2]", 0, 3},
    {"clCreateProgramWithBuiltInKernels", kProgram, "names=arg3:str", 0, 4},
    {"clBuildProgram", kBuild, "program=arg0:ptr options=arg3:str"},
    {"clCompileProgram", kBuild, "program=arg0:ptr options=arg3:str"},
    {"clLinkProgram", kLink, "options=arg3:str count=arg4:u32 inputs=arg5:ptr[count]", 0, 8},
    {"clCreateKernel", kKernel, "program=arg0:ptr name=arg1:str", 0, 2},
    {"clCreateKernelsInProgram", kKernels,
     "program=arg0:ptr room=arg1:u32 count=*arg3:u32@return kernels=arg2:ptr[room]@return "
     "words=arg2:strs[room][32]@return"},
    {"clCloneKernel", kClone, "kernel=arg0:ptr", 0, 1},
    // 0x1190 is CL_KERNEL_FUNCTION_NAME.
    {"clGetKernelInfo", kKernelName, "kernel=arg0:ptr name=arg3:str[arg2]@return", 0, 0,
     "(arg1 & 0xffffffff) == 0x1190 && arg3 != 0"},
    {"clRetainKernel", kRetain, "object=arg0:ptr"},
    {"clReleaseKernel", kRelease, "object=arg0:ptr"},
    {"clRetainProgram", kRetain, "object=arg0:ptr"},
    {"clReleaseProgram", kRelease, "object=arg0:ptr"},
    {"dlsym", kLookup, "handle=arg0:ptr symbol=arg1:str retval=retval:ptr"},
    {"pmud_opencl_enqueued", kEnqueued, "id=arg0:u64"},
    {"pmud_opencl_ran", kRan,
     "id=arg0:u64 queued=arg1:u64 submitted=arg2:u64 start=arg3:u64 end=arg4:u64"},
});

// The loader's entry points leave by an indirect jump, and nothing unwinds through this C
// interface, so uretprobes suit them. dlsym looks at its return address, which must stay as it is.
PlannedSpec SpecFor(const ClFunction& function, FoundSpec files) {
  files.where = function.name;
  pb::Spec spec;
  for (const std::string_view capture : Split(function.captures, ' '))
    spec.add_captures(std::string(capture));
  if (function.event > 0) spec.add_captures(fmt::format("event=*arg{}:ptr@return", function.event));
  if (function.error > 0) spec.add_captures(fmt::format("error=*arg{}:int@return", function.error));
  if (function.role != kLookup)
    spec.add_captures(function.error > 0 ? "retval=retval:ptr" : "retval=retval:int");
  spec.set_filter(std::string(function.filter));
  spec.set_uretprobe(function.role != kLookup);
  // An older library lacks some, but one without the first is no OpenCL library.
  spec.set_is_optional(&function != kFunctions.data());
  return {std::move(files), spec};
}

// A program may ask dlopen for either name, and they may be two files.
Result<FoundSpec> FindLoader(FileFinder& finder) {
  FoundSpec loader{"libOpenCL"};
  for (const char* name : {"libOpenCL.so.1:*", "libOpenCL.so:*"}) {
    const Result<FoundSpec> found = finder.Find(name);
    for (const FoundFile& file : found.ok() ? found->files : std::vector<FoundFile>()) {
      if (std::ranges::count(loader.files, file.fd, &FoundFile::fd) == 0 &&
          FileStartsWith(file.fd->get(), kElfMagic))
        loader.files.push_back(file);
    }
  }
  if (!loader.files.empty()) return loader;
  return Fail(
      "no OpenCL library was found: there is no libOpenCL.so.1 in the target or on this system. "
      "Install a loader, such as ocl-icd-libopencl1, or name a vendor's library with --library.");
}

// A loader with layers has the name of their variable in its file. OpenCL has no way to ask.
bool HasLayers(const FoundFile& loader) {
  constexpr off_t kPartBytes = off_t{1} << 20;
  std::string part(kPartBytes + kLayersVariable.size(), '\0');
  for (off_t offset = 0;; offset += kPartBytes) {
    const ssize_t size = pread(loader.fd->get(), part.data(), part.size(), offset);
    if (size <= 0) return false;
    if (std::string_view(part.data(), size).find(kLayersVariable) != std::string_view::npos)
      return true;
  }
}

// The first file is the one that programs are linked with.
Result<> CheckLayers(const FoundSpec& loader) {
  for (const FoundFile& file : loader.files) {
    if (HasLayers(file)) continue;
    if (&file == loader.files.data()) {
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

}  // namespace

ClRole RoleOf(std::string_view function) {
  const auto* found =
      std::ranges::find(kFunctions, function.substr(0, function.find('@')), &ClFunction::name);
  return found == kFunctions.end() ? kUnknown : found->role;
}

Result<std::string> LayerPath() {
  std::error_code error;
  const std::filesystem::path layer =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path().parent_path() /
      "lib/libpmud_opencl_layer.so";
  if (!std::filesystem::exists(layer, error))
    return Fail("--device-time needs {}, which is missing. Build all of pmud.", layer.native());
  if (layer.native().find(':') != std::string::npos)
    return Fail("OPENCL_LAYERS cannot name {}, which has a colon. Move pmud.", layer.native());
  return layer.native();
}

Result<std::vector<PlannedSpec>> OpenClSpecs(const Options& options, FileFinder& finder) {
  const OpenClOptions& opencl = options.opencl;
  PMUD_ASSIGN(const FoundSpec library,
              opencl.library.empty() ? FindLoader(finder) : finder.Find(opencl.library + ":*"));
  if (opencl.device_time) PMUD_TRY(CheckLayers(library));
  std::vector<PlannedSpec> specs;
  for (const ClFunction& function : kFunctions) {
    const bool is_layer = function.role == kEnqueued || function.role == kRan;
    if (function.role == kLookup && opencl.lookups) {
      PMUD_ASSIGN(const FoundSpec libc, finder.Find("libc:*"));
      specs.push_back(SpecFor(function, libc));
    } else if (is_layer && opencl.device_time) {
      PMUD_ASSIGN(const std::string path, LayerPath());
      PMUD_ASSIGN(FoundSpec layer, finder.Find(path + ":*"));
      layer.label = "layer";
      specs.push_back(SpecFor(function, layer));
    } else if (function.role != kLookup && !is_layer) {
      specs.push_back(SpecFor(function, library));
    }
  }
  return specs;
}

}  // namespace pmud
