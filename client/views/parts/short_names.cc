#include "client/views/parts/short_names.h"

#include <fmt/core.h>

#include <utf8proc.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/text.h"
#include "trace/model.h"

namespace pmud {
namespace {

constexpr std::string_view kCutMark = "...";

// Returns the last `count` parts of a path, or all of it if it has no more.
std::string_view LastParts(std::string_view path, size_t count) {
  size_t begin = path.size();
  for (size_t taken = 0; taken < count; ++taken) {
    if (begin == 0) return path;
    begin = path.rfind('/', begin - 1);
    if (begin == std::string_view::npos) return path;
  }
  return path.substr(begin + 1);
}

// Returns the shortest end of `path` that no other of `paths` has.
std::string_view DistinctEnd(std::string_view path, const std::set<std::string_view>& paths) {
  for (size_t count = 1;; ++count) {
    const std::string_view end = LastParts(path, count);
    const auto ends_alike = [&](std::string_view other) {
      return other != path && LastParts(other, count) == end;
    };
    if (end == path || std::ranges::none_of(paths, ends_alike)) return end;
  }
}

// A probed file, as the user named it and as it was found.
struct ProbedFile {
  std::string_view label;
  std::string_view path;

  explicit ProbedFile(const pb::Probe& probe) : label(probe.file()), path(probe.path()) {}
  auto operator<=>(const ProbedFile&) const = default;
};

std::map<ProbedFile, std::string_view> ShortFileNames(const pb::Header& header) {
  std::map<ProbedFile, std::string_view> names;
  std::map<std::string_view, std::set<std::string_view>> paths_by_label;
  for (const pb::Probe& probe : header.probes()) {
    const auto [entry, is_new] = names.try_emplace(ProbedFile(probe));
    if (is_new) paths_by_label[probe.file()].insert(probe.path());
  }
  // One label means several files if the targets use different copies. Their paths stand for those.
  std::set<std::string_view> all;
  for (auto& [file, name] : names) {
    name = paths_by_label[file.label].size() > 1 ? file.path : file.label;
    all.insert(name);
  }
  for (auto& [file, name] : names) {
    const bool is_in_own_folder = name.starts_with("./") && BaseName(name) == name.substr(2);
    if (!is_in_own_folder) name = DistinctEnd(name, all);
  }
  return names;
}

struct Character {
  std::string_view bytes;
  size_t width = 1;
};

std::vector<Character> CharactersOf(std::string_view text) {
  std::vector<Character> characters;
  while (!text.empty()) {
    const size_t length = Utf8Length(text);
    Character character{.bytes = text.substr(0, std::max<size_t>(length, 1))};
    if (length > 1)
      character.width = utf8proc_charwidth(static_cast<int32_t>(CodePointOf(character.bytes)));
    characters.push_back(character);
    text.remove_prefix(character.bytes.size());
  }
  return characters;
}

// Returns the bytes in as many of the characters as fit, counting from the first.
size_t BytesThatFit(const std::vector<Character>& characters, size_t width) {
  size_t bytes = 0;
  for (const Character& character : characters) {
    if (character.width > width) break;
    width -= character.width;
    bytes += character.bytes.size();
  }
  return bytes;
}

}  // namespace

std::vector<std::string> ShortProbeNames(const pb::Header& header, ShowFile show_file) {
  const std::map<ProbedFile, std::string_view> file_names = ShortFileNames(header);
  std::map<std::string_view, std::set<std::string_view>> paths_by_function;
  std::set<std::string_view> paths;
  for (const pb::Probe& probe : header.probes()) {
    paths_by_function[FunctionOrPlace(probe)].insert(probe.path());
    paths.insert(probe.path());
  }
  const bool file_would_repeat = paths.size() == 1 && paths_by_function.size() > 1;
  // A name such as "libc" costs little room, and with it a row can be pasted as a SPEC.
  constexpr size_t kMaxRepeatedBytes = 8;

  std::vector<std::string> names;
  names.reserve(header.probes_size());
  for (const pb::Probe& probe : header.probes()) {
    const std::string& function = FunctionOrPlace(probe);
    const std::string file(file_names.at(ProbedFile(probe)));
    bool has_file = true;
    if (show_file == ShowFile::kIfUseful)
      has_file = !file_would_repeat || file.size() <= kMaxRepeatedBytes;
    if (show_file == ShowFile::kIfAmbiguous) has_file = paths_by_function[function].size() > 1;
    names.push_back(has_file ? fmt::format("{}:{}", file, function) : function);
  }
  return names;
}

size_t WidthOf(std::string_view text) {
  const auto is_ascii = [](unsigned char byte) { return byte < 0x80; };
  if (std::ranges::all_of(text, is_ascii)) return text.size();
  size_t width = 0;
  for (const Character& character : CharactersOf(text)) width += character.width;
  return width;
}

std::string CutToWidth(std::string_view text, size_t width) {
  if (WidthOf(text) <= width) return std::string(text);
  if (width <= kCutMark.size()) return std::string(kCutMark.substr(0, width));
  const size_t room = width - kCutMark.size();
  std::vector<Character> characters = CharactersOf(text);
  const size_t head_bytes = BytesThatFit(characters, room / 2);
  std::ranges::reverse(characters);
  const size_t tail_bytes = BytesThatFit(characters, room - room / 2);
  std::string cut(text.substr(0, head_bytes));
  return cut.append(kCutMark).append(text.substr(text.size() - tail_bytes));
}

}  // namespace pmud
