#include "client/cli/value_options.h"

#include <algorithm>
#include <set>

#include "common/limits.h"
#include "common/near_matches.h"
#include "expr/capture_syntax.h"

namespace pmud {
namespace {

Result<> CheckReturns(const OptionTexts& texts, Options& options) {
  if (options.reads_recordings() || options.watches_session()) return Ok{};
  // Each of these means nothing else.
  options.returns = options.returns || options.uretprobe || !options.until.empty();
  if (options.returns || (!texts.slower_than && options.view.slowest == 0)) return Ok{};
  return Fail("{} is about whole calls. Add -r.",
              options.view.slowest > 0 ? "--slowest" : "--slower-than");
}

Result<std::set<std::string>> NamesOfCaptures(const Options& options) {
  std::set<std::string> names;
  for (const std::string& source : options.captures) {
    PMUD_ASSIGN(const Capture capture,
                ParseCapture(source, options.max_value_bytes > 0 ? options.max_value_bytes
                                                                 : kDefaultValueBytes)
                    .Context("-a"));
    if (capture.at_return && !options.returns)
      return FaultAt(source, source.rfind('@'), "-a: @return needs -r.");
    if (!names.insert(capture.name).second)
      return Fail("-a has two values named \"{}\". Rename one.", capture.name);
  }
  return names;
}

// An argument's number needs no -a.
Result<> CheckKey(const char* flag, const std::string& key, std::set<std::string>& names,
                  Options& options) {
  const bool has_markers = std::ranges::any_of(options.specs, [](const std::string& spec) {
    return spec.find(":usdt:") != std::string::npos;
  });
  const bool is_member = std::ranges::any_of(
      names, [&](const std::string& name) { return key.starts_with(name + '.'); });
  if (names.contains(key) || is_member || options.reads_recordings() || options.watches_session() ||
      (has_markers && ArgumentNumber(key) && names.empty()))
    return Ok{};
  if (key == kRetvalName)
    return options.returns ? Result<>(Ok{}) : Fail("{} retval needs -r.", flag);
  if (ArgumentNumber(key)) {
    options.captures.push_back(*names.insert(key).first);
    return Ok{};
  }
  if (options.all_args) return Ok{};
  NearMatches near(key);
  for (const std::string& name : names) near.Consider(name);
  const bool is_by = std::string_view(flag) == "--by";
  for (const char* name : {"function", "stack", "caller", "pid", "comm", "host"})
    near.Consider(is_by ? name : "retval");
  return Fail(
      "{} has no \"{}\". {}", flag, key,
      near.Suggestion(fmt::format("It takes {}a name from -a.",
                                  is_by ? "function, stack, caller, pid, comm, host or " : "")));
}

// A trigger is decided from the samples, so the arguments that it names must be in them.
void CaptureArguments(const Expression& part, std::set<std::string>& names, Options& options) {
  if (part.kind == Expression::Kind::kName && ArgumentNumber(part.text))
    (void)CheckKey("--trigger", part.text, names, options);  // an argument's number cannot fail
  for (const Expression& operand : part.operands) CaptureArguments(operand, names, options);
}

}  // namespace

Result<> CheckValueOptions(const OptionTexts& texts, Options& options) {
  PMUD_TRY(CheckReturns(texts, options));
  PMUD_ASSIGN(std::set<std::string> names, NamesOfCaptures(options));
  for (const std::string& filter : texts.filters) {
    PMUD_TRY(ParseFilter(filter).Context("--if"));
    options.filter += texts.filters.size() == 1
                          ? filter
                          : fmt::format("{}({})", options.filter.empty() ? "" : " && ", filter);
  }
  // A trace that exists already says itself whether it has a value of this name.
  const bool may_capture_host = names.contains("host") || options.all_args ||
                                options.reads_recordings() || options.watches_session();
  if (!may_capture_host) options.view.by.host = std::erase(options.view.by.values, "host") > 0;
  for (const std::string& key : options.view.by.values)
    PMUD_TRY(CheckKey("--by", key, names, options));
  if (!options.view.sum.empty()) PMUD_TRY(CheckKey("--sum", options.view.sum, names, options));
  if (!options.window.trigger.empty()) {
    PMUD_ASSIGN(const Expression trigger, ParseFilter(options.window.trigger).Context("--trigger"));
    CaptureArguments(trigger, names, options);
  }
  if (names.size() >= kMaxFields)
    return Fail("-a has {} values, and the limit is {}.", names.size(), kMaxFields - 1);
  return Ok{};
}

}  // namespace pmud
