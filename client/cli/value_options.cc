#include "client/cli/value_options.h"

#include <algorithm>
#include <set>

#include "common/limits.h"
#include "common/near_matches.h"
#include "expr/capture_syntax.h"

namespace pmud {
namespace {

using ValueNames = std::set<std::string>;

Result<> CheckCallsAreTimed(const Arguments& arguments, const OptionValues& values) {
  // The header of an existing trace says whether it has whole calls.
  if (arguments.shows_existing_trace() || values.request.returns) return Ok{};
  if (arguments.slowest) return Fail("--slowest is about whole calls. Add -r.");
  if (arguments.slower_than) return Fail("--slower-than is about whole calls. Add -r.");
  return Ok{};
}

Result<ValueNames> NamesOfCaptures(const OptionValues& values) {
  const RequestOptions& request = values.request;
  const uint64_t max_bytes =
      request.max_value_bytes > 0 ? request.max_value_bytes : kDefaultValueBytes;
  ValueNames names;
  for (const std::string& source : values.specs.captures) {
    PMUD_ASSIGN(const Capture capture, ParseCapture(source, max_bytes).Context("-a"));
    if (capture.at_return && !request.returns)
      return ErrorInSource(source, source.rfind('@'), "-a: @return needs -r.");
    if (names.contains(capture.name))
      return Fail("-a has two values named \"{}\". Rename one.", capture.name);
    names.insert(capture.name);
  }
  return names;
}

// A hit must pass every --if.
Result<std::string> JoinedFilter(const Arguments::Texts& filters) {
  std::string joined;
  for (const std::string& filter : filters) {
    PMUD_TRY(ParseFilter(filter).Context("--if"));
    if (filters.size() == 1) return filter;
    if (!joined.empty()) joined += " && ";
    joined += '(' + filter + ')';
  }
  return joined;
}

// Whether `key` names a captured value, or a member of a captured struct.
bool IsCaptured(const std::string& key, const ValueNames& names) {
  const auto is_parent = [&](const std::string& name) { return key.starts_with(name + '.'); };
  return names.contains(key) || std::ranges::any_of(names, is_parent);
}

// `key` is an argument's number, such as arg0, which the user need not capture with -a.
void CaptureArgument(const std::string& key, ValueNames& names, SpecOptions& specs) {
  if (IsCaptured(key, names)) return;
  // A marker's arguments are all captured, unless there is an -a.
  if (names.empty() && std::ranges::any_of(specs.specs, IsMarkerSpec)) return;
  names.insert(key);
  specs.captures.push_back(key);
}

Error NoSuchKey(std::string_view flag, const std::string& key, const ValueNames& names) {
  NearMatches near(key);
  for (const std::string& name : names) near.Consider(name);
  const bool is_by = flag == "--by";
  if (is_by) {
    for (const char* name : {"function", "stack", "caller", "pid", "tid", "comm", "container",
                             "pod", "namespace", "host"})
      near.Consider(name);
  } else {
    near.Consider("retval");
  }
  const char* choices = is_by ? "It takes function, stack, caller, pid, tid, comm, container, pod, "
                                "namespace, host or a name from -a."
                              : "It takes a name from -a.";
  return Fail("{} has no \"{}\". {}", flag, key, near.Suggestion(choices));
}

// Makes sure that a new trace will have the value that --by or --sum names.
Result<> RequireValue(std::string_view flag, const std::string& key, ValueNames& names,
                      OptionValues& values) {
  if (IsCaptured(key, names)) return Ok{};
  if (key == kRetvalName || (key == kResultsName && values.request.returns)) {
    if (!values.request.returns) return Fail("{} retval needs -r.", flag);
    return Ok{};
  }
  if (ArgumentNumber(key)) {
    CaptureArgument(key, names, values.specs);
    return Ok{};
  }
  // Only the debug info can tell which names --args will capture.
  if (values.specs.all_args) return Ok{};
  return NoSuchKey(flag, key, names);
}

Result<> RequireValuesOfView(ValueNames& names, OptionValues& values) {
  ViewOptions& view = values.view;
  // With --args such a name may be a parameter's, unless the user has shown interest in containers.
  const bool may_be_parameter = values.specs.all_args && !values.targets.has_containers();
  view.by.TakePlaces(
      [&](const std::string& name) { return may_be_parameter || names.contains(name); });
  // If nothing else has a use for --args, then tid must be one of its parameters.
  const bool is_only_use_of_args = values.specs.all_args && view.by.values.size() == 1 &&
                                   view.sum.empty() && values.specs.filter.empty() &&
                                   view.slowest_or_default() == 0;
  if (!names.contains("tid") && !is_only_use_of_args)
    view.by.tid = std::erase(view.by.values, "tid") > 0;
  for (const std::string& key : view.by.values) PMUD_TRY(RequireValue("--by", key, names, values));
  if (!view.sum.empty()) PMUD_TRY(RequireValue("--sum", view.sum, names, values));
  return Ok{};
}

// A trigger is decided from the samples, so the arguments that it names must be in them.
void CaptureArgumentsOfTrigger(const Expression& part, ValueNames& names, SpecOptions& specs) {
  if (part.kind == Expression::Kind::kName && ArgumentNumber(part.text))
    CaptureArgument(part.text, names, specs);
  for (const Expression& operand : part.operands) CaptureArgumentsOfTrigger(operand, names, specs);
}

}  // namespace

Result<> ReadValueOptions(const Arguments& arguments, OptionValues& values) {
  PMUD_TRY(CheckCallsAreTimed(arguments, values));
  PMUD_ASSIGN(ValueNames names, NamesOfCaptures(values));
  if (!arguments.key.empty()) {
    PMUD_ASSIGN(const Capture key, ParseCapture(arguments.key).Context("--key"));
    names.insert(key.name);
  }
  PMUD_ASSIGN(values.specs.filter, JoinedFilter(arguments.filters));
  // The header of an existing trace says which values it has.
  if (!arguments.shows_existing_trace()) PMUD_TRY(RequireValuesOfView(names, values));
  if (!arguments.trigger.empty()) {
    PMUD_ASSIGN(const Expression trigger, ParseFilter(arguments.trigger).Context("--trigger"));
    CaptureArgumentsOfTrigger(trigger, names, values.specs);
  }
  if (names.size() >= kMaxFields)
    return Fail("-a has {} values, and the limit is {}.", names.size(), kMaxFields - 1);
  return Ok{};
}

}  // namespace pmud
