#include "daemon/symbols/debug_folders.h"

#include <algorithm>

#include "common/limits.h"
#include "common/os/process.h"
#include "common/text.h"

namespace pmud {

Result<Fd> DebugFolder::Open(const std::string& relative_path, const Rights& rights) const {
  Result<Fd> file = rights.As([&] { return OpenInRoot(folder, '/' + relative_path); });
  // That follows no link out of the folder, and the files under .build-id are often such links.
  if (!file.ok()) file = rights.Open(path + '/' + relative_path);
  if (file.ok() && !FileStartsWith(file->get(), kElfMagic))
    return Fail("{} is not an ELF file", relative_path);
  return file;
}

std::vector<std::string> PlacesInDebugFolder(const std::string& path, const sym::Loaded& loaded) {
  constexpr std::string_view kSystemFolder = "/usr/lib/debug/";
  constexpr size_t kMaxPlaces = 24;
  std::vector<std::string> places;
  const auto add = [&](std::string_view place) {
    if (place.starts_with('/')) place.remove_prefix(1);
    const bool has_room = places.size() < kMaxPlaces && place.size() <= kMaxNameBytes;
    if (has_room && std::ranges::count(places, place) == 0) places.emplace_back(place);
  };

  // The folder may stand for the system's own, be an unpacked package, or hold the files loose.
  for (const std::string_view wanted : loaded.wanted_paths()) {
    if (wanted.starts_with(kSystemFolder)) add(wanted.substr(kSystemFolder.size()));
    add(wanted);
    add(BaseName(wanted));
  }
  // The caches of debuginfod and of perf.
  const std::string id = Hex(loaded.wanted_build_id());
  if (id.size() > 2) {
    add(id + "/debuginfo");
    for (const char* name : {"debug", "elf"})
      add(fmt::format(".build-id/{}/{}/{}", id.substr(0, 2), id.substr(2), name));
  }
  // A file that is named after the stripped one, or is a copy of it from before it was stripped.
  for (const std::string_view name : {BaseName(path), std::string_view(path)}) {
    for (const char* suffix : {".debug", ".dbg", ""}) add(fmt::format("{}{}", name, suffix));
  }
  return places;
}

}  // namespace pmud
