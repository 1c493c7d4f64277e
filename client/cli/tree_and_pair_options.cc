#include "client/cli/tree_and_pair_options.h"

#include "expr/capture_syntax.h"

namespace pmud {
namespace {

// Returns the name of an option that was given and that shapes totals, or null if there is none.
const char* GivenOptionOfTotals(const Arguments& arguments) {
  if (!arguments.by.empty()) return "--by";
  if (!arguments.sum.empty()) return "--sum";
  if (arguments.slowest) return "--slowest";
  return nullptr;
}

Result<> CheckTreeOptions(const Arguments& arguments) {
  if (arguments.is(CommandName::kTop))
    return Fail("--format tree is written once, at the end. Use stat in place of top.");
  if (const char* option = GivenOptionOfTotals(arguments))
    return Fail("--format tree adds calls up by their path alone. Leave out {}.", option);
  if (arguments.realtime)
    return Fail("--realtime paces single hits, and a tree comes at the end. Leave it out.");
  if (arguments.no_inline) return Fail("--format tree shows no frames. Leave out --no-inline.");
  if (arguments.native) return Fail("--format tree shows no frames. Leave out --native.");
  if (!arguments.key.empty())
    return Fail("pairs of --key span threads, so they form no tree. Use --format stat.");
  return Ok{};
}

// A key may be just the name of a capture, and then it stands for that capture.
Result<std::string> SourceOfKey(const char* flag, const std::string& typed,
                                const std::vector<std::string>& captures) {
  PMUD_ASSIGN(Capture key, ParseCapture(typed).Context(flag));
  for (const std::string& source : captures) {
    PMUD_ASSIGN(const Capture capture, ParseCapture(source));
    if (capture.name != key.name || source == typed) continue;
    if (typed != key.name)
      return Fail("{} and -a both have a value named \"{}\". Rename one.", flag, key.name);
    key = capture;
  }
  if (key.at_return)
    return Fail("{} is read at the hit, so it cannot have @return. Leave that out.", flag);
  return key.source;
}

Result<> ReadKeys(const Arguments& arguments, OptionValues& values) {
  SpecOptions& specs = values.specs;
  if (arguments.key.empty()) {
    if (arguments.until_key.empty()) return Ok{};
    return Fail("--until-key is for the second SPEC. Give the first its key with --key.");
  }
  if (specs.until.empty()) return Fail("--key pairs two SPECs. Name the second with --until.");
  if (arguments.why)
    return Fail("--why follows one thread, and --key pairs across threads. Leave one out.");
  if (!values.request.events.empty())
    return Fail("counters belong to one thread, and --key pairs across threads. Leave out -e.");
  if (!specs.under.empty())
    return Fail("--under is about one thread, and --key pairs across threads. Leave one out.");
  if (arguments.max_rate)
    return Fail("--max-rate may remove one half of each pair of --key. Use --sample instead.");
  for (const std::string& source : specs.captures) {
    PMUD_ASSIGN(const Capture capture, ParseCapture(source));
    if (capture.at_return)
      return Fail("a pair of --key has only the values of its first hit. Leave out -a {}.", source);
  }
  specs.pairs_by_key = true;
  PMUD_ASSIGN(values.request.key, SourceOfKey("--key", arguments.key, specs.captures));
  if (arguments.until_key.empty()) return Ok{};
  // The captures are those of the first SPEC, so their names mean nothing at the second.
  PMUD_ASSIGN(values.request.until_key, SourceOfKey("--until-key", arguments.until_key, {}));
  return Ok{};
}

Result<> CheckUnderOptions(const Arguments& arguments) {
  if (!arguments.under.empty() && arguments.max_rate)
    return Fail("--max-rate may remove a probe that --under needs. Use --sample instead.");
  if (!arguments.under.empty() && arguments.info)
    return Fail("--info describes whole files. Give it only --format and -o.");
  return Ok{};
}

}  // namespace

Result<> ReadTreeAndPairOptions(const Arguments& arguments, OptionValues& values) {
  if (values.view.format.is_call_tree()) {
    PMUD_TRY(CheckTreeOptions(arguments));
    values.request.default_events = false;
  }
  PMUD_TRY(CheckUnderOptions(arguments));
  return ReadKeys(arguments, values);
}

}  // namespace pmud
