#include "daemon/stacks/mappings/runtimes.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/clock.h"
#include "common/text.h"

namespace pmud {
namespace {

using Options = std::vector<std::string>;

constexpr std::string_view kPreserveFramePointer = "PreserveFramePointer";

std::optional<Runtime::Kind> RuntimeIn(const Mapping& mapping) {
  const std::string_view name = BaseName(mapping.path);
  if (name == "libjvm.so") return Runtime::Kind::kJvm;
  if (name == "node" || name == "nodejs" || name.starts_with("libnode.so"))
    return Runtime::Kind::kNode;
  return std::nullopt;
}

bool TakesNextWord(Runtime::Kind kind, std::string_view option) {
  constexpr auto kOfJava = std::to_array<std::string_view>(
      {"-cp", "-classpath", "--class-path", "-p", "--module-path", "--upgrade-module-path",
       "--add-modules", "--limit-modules", "--add-opens", "--add-exports", "--add-reads",
       "--patch-module", "--enable-native-access", "--source"});
  constexpr auto kOfNode =
      std::to_array<std::string_view>({"-r", "--require", "--import", "--loader", "-e", "--eval",
                                       "-p", "--print", "-C", "--conditions"});
  return kind == Runtime::Kind::kJvm ? std::ranges::count(kOfJava, option) > 0
                                     : std::ranges::count(kOfNode, option) > 0;
}

void AddOptionsOfVariable(pid_t pid, std::string_view name, Options& options) {
  std::string value = EnvironmentVariableOf(pid, name);
  std::erase_if(value, [](char c) { return c == '"' || c == '\''; });
  std::ranges::replace(value, '\t', ' ');
  std::ranges::replace(value, '\n', ' ');
  for (const std::string_view word : Split(value, ' ')) options.emplace_back(word);
}

// Returns them in the order in which they take effect, or nothing if the process has exited. What
// follows the name of the class, the jar or the script is for that, and not for the runtime.
std::optional<Options> ReadOptions(pid_t pid, Runtime::Kind kind) {
  const bool is_jvm = kind == Runtime::Kind::kJvm;
  Options options;
  AddOptionsOfVariable(pid, is_jvm ? "JAVA_TOOL_OPTIONS" : "NODE_OPTIONS", options);
  if (is_jvm) AddOptionsOfVariable(pid, "JDK_JAVA_OPTIONS", options);
  Options overriding;
  if (is_jvm) AddOptionsOfVariable(pid, "_JAVA_OPTIONS", overriding);

  // This comes last, so it shows that the process lived while its environment was read.
  const Result<std::string> command_line = ReadFile(fmt::format("/proc/{}/cmdline", pid));
  if (!command_line.ok() || command_line->empty()) return std::nullopt;
  const std::vector<std::string_view> words = Split(*command_line, '\0');
  for (size_t i = 1; i < words.size(); ++i) {
    if (!words[i].starts_with('-') && !words[i].starts_with('@')) break;
    // The JDK's tools, such as javac, pass an option on to their JVM if it begins with -J.
    options.emplace_back(words[i].substr(words[i].starts_with("-J-") ? 2 : 0));
    if (TakesNextWord(kind, words[i])) ++i;
  }
  options.insert(options.end(), overriding.begin(), overriding.end());
  return options;
}

bool HasJvmFlag(const Options& options, std::string_view name) {
  bool is_on = false;
  for (const std::string& option : options) {
    if (option == fmt::format("-XX:+{}", name)) is_on = true;
    if (option == fmt::format("-XX:-{}", name)) is_on = false;
  }
  return is_on;
}

// V8 takes an underscore for a dash.
bool HasV8FlagThatBegins(const Options& options, std::string_view start) {
  return std::ranges::any_of(options, [start](std::string option) {
    std::ranges::replace(option, '_', '-');
    return option.starts_with(start);
  });
}

std::optional<uint64_t> AgeOfProcess(pid_t pid) {
  // The fields are counted from the first after the name, which may have spaces.
  constexpr size_t kStartTimeField = 19;
  const Result<std::string> stat = ReadFile(fmt::format("/proc/{}/stat", pid));
  const size_t name_end = stat.ok() ? stat->rfind(") ") : std::string::npos;
  if (name_end == std::string::npos) return std::nullopt;
  const std::vector<std::string_view> fields =
      Split(std::string_view(*stat).substr(name_end + 2), ' ');
  if (fields.size() <= kStartTimeField) return std::nullopt;
  const uint64_t ticks = ParseNumber<uint64_t>(fields[kStartTimeField]).value_or(0);
  return NowNs(CLOCK_BOOTTIME) - ticks * (kNsPerSecond / sysconf(_SC_CLK_TCK));
}

}  // namespace

void Runtimes::NoteMapping(pid_t pid, const Mapping& mapping, std::optional<uint64_t> mapped_ns) {
  const std::optional<Runtime::Kind> kind = RuntimeIn(mapping);
  if (!kind) return;
  // Node maps a part of itself a second time. Its options are read again only if they may differ.
  const auto earlier = by_pid_.find(pid);
  const bool is_known = earlier != by_pid_.end() && earlier->second.kind == *kind;
  const bool is_current = is_known && mapped_ns && *mapped_ns < earlier->second.read_ns;
  Runtime runtime{.kind = *kind, .address = mapping.start, .read_ns = NowNs()};
  const std::optional<Options> options = is_current ? std::nullopt : ReadOptions(pid, *kind);
  if (is_current || (is_known && !options && *kind == Runtime::Kind::kNode)) {
    earlier->second.address = mapping.start;
    return;
  }

  std::optional<uint64_t> age_ns = AgeOfProcess(pid);
  if (!age_ns && mapped_ns) age_ns = NowNs() - *mapped_ns;
  if (age_ns) runtime.started_ns = NowNs(CLOCK_REALTIME) - *age_ns;
  if (options) {
    runtime.has_known_options = true;
    runtime.preserves_frame_pointer = HasJvmFlag(*options, kPreserveFramePointer);
    runtime.dumps_map_at_exit = HasJvmFlag(*options, "DumpPerfMapAtExit");
    runtime.writes_map = HasV8FlagThatBegins(*options, "--perf-basic-prof");
    runtime.has_native_frames = HasV8FlagThatBegins(*options, "--interpreted-frames-native-stack");
  }
  by_pid_[pid] = runtime;
}

const Runtime* Runtimes::Find(const MappingHistory& history, pid_t pid, uint64_t time_ns) const {
  const auto found = by_pid_.find(pid);
  if (found == by_pid_.end()) return nullptr;
  const Mapping* mapping = history.Find(pid, time_ns, found->second.address);
  return mapping != nullptr && RuntimeIn(*mapping) == found->second.kind ? &found->second : nullptr;
}

void Runtimes::KeepOnlyThoseOf(const MappingHistory& history) {
  std::erase_if(by_pid_, [&](const auto& entry) { return !history.Has(entry.first); });
}

bool PublishesPreservedFramePointer(pid_t pid, const Rights& rights) {
  const Result<std::vector<Mapping>> mappings = ReadMappings(pid);
  if (!mappings.ok()) return false;
  const auto mapping = std::ranges::find_if(*mappings, [](const Mapping& candidate) {
    return candidate.path.find("/hsperfdata_") != std::string::npos;
  });
  if (mapping == mappings->end()) return false;
  const Result<Fd> file = rights.As([&] { return OpenMappedFile(pid, *mapping); });
  if (!file.ok()) return false;
  constexpr size_t kMaxBytes = size_t{64} << 10;
  std::string content(kMaxBytes, '\0');
  if (!ReadSome(file->get(), content.data(), content.size()).ok()) return false;

  // Each entry has its name, and then its text, both ended by zeros. The flags are those of a file
  // that -XX:Flags names, which have no -XX:, and the arguments override them.
  Options options;
  const std::vector<std::string_view> strings = Split(content, '\0');
  for (const std::string_view name : {"java.rt.vmFlags", "java.rt.vmArgs"}) {
    const auto entry = std::ranges::find(strings, name);
    if (entry == strings.end() || entry + 1 == strings.end()) continue;
    const std::string_view text = *(entry + 1);
    for (const std::string_view word : Split(text, ' '))
      options.push_back(fmt::format("{}{}", name.ends_with("Flags") ? "-XX:" : "", word));
  }
  return HasJvmFlag(options, kPreserveFramePointer);
}

}  // namespace pmud
