#include "client/cli/spec_forms.h"

#include <algorithm>
#include <array>

#include "client/targets/search/spec_shape.h"
#include "common/os/system_lookup.h"
#include "common/text.h"

namespace pmud {
namespace {

enum class ProbeType { kEntry, kReturn, kMarker, kOfKernel };

struct TypeName {
  std::string_view name;
  ProbeType type;
};

// The types of bpftrace, and the groups of perf's kernel events that people reach for most.
constexpr auto kProbeTypes = std::to_array<TypeName>({
    {"uprobe", ProbeType::kEntry},        {"u", ProbeType::kEntry},
    {"uretprobe", ProbeType::kReturn},    {"ur", ProbeType::kReturn},
    {"usdt", ProbeType::kMarker},         {"U", ProbeType::kMarker},
    {"kprobe", ProbeType::kOfKernel},     {"k", ProbeType::kOfKernel},
    {"kretprobe", ProbeType::kOfKernel},  {"kr", ProbeType::kOfKernel},
    {"tracepoint", ProbeType::kOfKernel}, {"t", ProbeType::kOfKernel},
    {"kfunc", ProbeType::kOfKernel},      {"kretfunc", ProbeType::kOfKernel},
    {"fentry", ProbeType::kOfKernel},     {"fexit", ProbeType::kOfKernel},
    {"profile", ProbeType::kOfKernel},    {"syscalls", ProbeType::kOfKernel},
    {"sched", ProbeType::kOfKernel},
});

bool RemovePrefix(std::string& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.erase(0, prefix.size());
  return true;
}

bool RemoveSuffix(std::string& text, std::string_view suffix) {
  if (!text.ends_with(suffix) || text.size() == suffix.size()) return false;
  text.resize(text.size() - suffix.size());
  return true;
}

std::string_view WithoutLeadingSpaces(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\n"), text.size()));
}

// Returns null unless the text begins with a type and a single colon. "u::run" is a C++ name.
const TypeName* TypeAtStartOf(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) return nullptr;
  const auto* found = std::ranges::find(kProbeTypes, text.substr(0, colon), &TypeName::name);
  if (found == kProbeTypes.end()) return nullptr;
  const bool is_qualified_name = text.substr(colon).starts_with("::") && found->name != "usdt";
  return is_qualified_name ? nullptr : found;
}

// bpftrace separates probes with commas, and a C++ name may have commas of its own.
std::vector<std::string> SplitAtCommas(std::string_view text) {
  if (TypeAtStartOf(text) == nullptr) return {std::string(text)};
  std::vector<std::string> parts;
  for (size_t comma = text.find(','); comma != std::string_view::npos;) {
    const std::string_view rest = WithoutLeadingSpaces(text.substr(comma + 1));
    if (TypeAtStartOf(rest) == nullptr) {
      comma = text.find(',', comma + 1);
      continue;
    }
    parts.emplace_back(text.substr(0, comma));
    text = rest;
    comma = text.find(',');
  }
  parts.emplace_back(text);
  return parts;
}

class SpecTranslator {
 public:
  explicit SpecTranslator(const Arguments& arguments)
      : arguments_(arguments),
        has_target_(!arguments.pids.empty() || !arguments.target_command.empty() ||
                    !arguments.cgroup.empty() || !arguments.containers.empty() ||
                    !arguments.pods.empty()) {}

  Result<> Add(const std::string& typed) {
    PMUD_ASSIGN(std::string spec, FromBpftrace(typed));
    if (spec == typed) spec = FromPerf(typed);
    if (!arguments_.file_of_specs.empty() && LacksFile(spec)) {
      spec = arguments_.file_of_specs + ':' + spec;
      own_.uses_file_option = true;
    }
    PMUD_TRY(Check(spec, typed));
    own_.specs.push_back(std::move(spec));
    return Ok{};
  }

  OwnSpecs Take() { return std::move(own_); }

 private:
  // A program may happen to have the name of a type. Its own SPECs have only one colon.
  bool IsNameOfProgram(const std::string& name) const {
    const Arguments::Texts& command = arguments_.target_command;
    const bool is_command = !command.empty() && BaseName(command.front()) == name;
    return is_command || std::ranges::count(arguments_.pids, name) > 0 || !IsScript(name) ||
           FindOnPath(name);
  }

  Result<std::string> FromBpftrace(const std::string& typed) {
    const TypeName* type = TypeAtStartOf(typed);
    if (type == nullptr) return typed;
    std::string rest = typed.substr(type->name.size() + 1);
    if (LacksFile(rest) && IsNameOfProgram(std::string(type->name))) return typed;
    if (type->type == ProbeType::kOfKernel) {
      return Fail(
          "\"{}\" is the kernel's, and pmud probes only programs and libraries. For a system "
          "call, probe its wrapper, as in libc:read.",
          typed);
    }
    if (rest.find(" {") != std::string::npos || rest.ends_with('}')) {
      const bool is_closure_name = rest.find("::{") != std::string::npos;
      if (!is_closure_name)
        return Fail(
            "a SPEC takes no {{ }} block. Use -a to capture, --if to filter and stat to count.");
    }
    std::erase(rest, '"');
    if (type->type == ProbeType::kMarker) return MarkerOf(rest);
    if (type->type == ProbeType::kReturn) own_.returns = true;
    // Every name is looked for in its language's own form anyway.
    const size_t language = rest.find(":cpp:");
    if (language != std::string::npos && rest[language + 5] != ':') rest.erase(language, 4);
    return rest;
  }

  // `rest` is FILE:PROVIDER:NAME, in which the file may be empty. Two parts are FILE:NAME, or with
  // a target more likely PROVIDER:NAME.
  std::string MarkerOf(std::string rest) const {
    if (RemovePrefix(rest, ":")) return "usdt:" + rest;
    const auto colons = std::ranges::count(rest, ':');
    const size_t file_end = rest.find(':');
    const bool has_path = rest.find('/') < file_end;
    const bool has_other_file = has_target_ || !arguments_.file_of_specs.empty();
    const bool begins_with_file = colons >= 2 || (colons == 1 && (has_path || !has_other_file));
    if (!begins_with_file) return "usdt:" + rest;
    return rest.insert(file_end, ":usdt");
  }

  // perf names an event probe_FILE:FUNCTION once it is defined.
  std::string FromPerf(std::string spec) {
    const std::string file = spec.substr(0, spec.find(':'));
    const bool has_group =
        file.starts_with("probe_") || file.starts_with("sdt_") || file.starts_with('%');
    const bool may_be_event = has_group && !LacksFile(spec) && !IsNameOfProgram(file) &&
                              file.find('/') == std::string::npos;
    if (may_be_event && RemovePrefix(spec, "probe_")) {
      if (RemoveSuffix(spec, "__return")) own_.returns = true;
    } else if (may_be_event && (RemovePrefix(spec, "sdt_") || RemovePrefix(spec, "%sdt_") ||
                                RemovePrefix(spec, "%"))) {
      return "usdt:" + spec;
    }
    if (RemoveSuffix(spec, "%return")) own_.returns = true;
    return spec;
  }

  Result<> Check(const std::string& spec, const std::string& typed) const {
    // Only list takes a FILE without a WHERE.
    const bool may_be_file =
        arguments_.is(CommandName::kList) && SeparatorOf(spec) == std::string::npos;
    if (spec.empty() || spec.starts_with(':') || spec.ends_with(':'))
      return Fail("\"{}\" is not a SPEC. Write FILE:function, as in libc:malloc.", typed);
    if (may_be_file || has_target_ || !LacksFile(spec)) return Ok{};
    return Fail(
        "\"{}\" is not a SPEC without a target. Write FILE:function, as in libc:malloc, or add -p "
        "PID, and put a command after --.",
        typed);
  }

  const Arguments& arguments_;
  const bool has_target_;
  OwnSpecs own_;
};

}  // namespace

Result<OwnSpecs> ToOwnSpecs(const std::vector<std::string>& typed, const Arguments& arguments) {
  SpecTranslator translator(arguments);
  for (const std::string& word : typed) {
    for (const std::string& part : SplitAtCommas(word)) PMUD_TRY(translator.Add(part));
  }
  return translator.Take();
}

}  // namespace pmud
