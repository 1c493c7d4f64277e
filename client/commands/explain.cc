// pmuclient explain: sends the request that probe would send, and prints where the daemon would put
// each probe. Nothing is attached.
#include "client/commands/commands.h"
#include "client/live/trace_request.h"
#include "client/output/output.h"
#include "client/views/parts/json_builder.h"
#include "client/views/parts/json_parts.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

// Returns nothing if the daemon could not measure the costs.
std::optional<uint64_t> CostOfHitNs(const pb::ExplainedProbe& site, const pb::Returns& costs) {
  if (site.engine() == pb::ENGINE_PATCH)
    return costs.has_hooks() ? std::optional(costs.hooks().further_ns()) : std::nullopt;
  if (!costs.has_trap()) return std::nullopt;
  const uint64_t single_step_ns = site.is_stepped() ? costs.step().ns() : 0;
  return costs.trap().ns() + single_step_ns;
}

std::string CostText(const pb::ExplainedProbe& site, const pb::Returns& costs) {
  std::string text = site.is_stepped() ? "a trap and a single step"
                                       : "a trap, and the kernel emulates the instruction";
  const bool is_patched = site.engine() == pb::ENGINE_PATCH;
  if (is_patched) text = "a jump to pmud's code in the target";
  const std::optional<uint64_t> ns = CostOfHitNs(site, costs);
  if (!ns) return text;
  return fmt::format("{}: about {} a hit, before any stack", text, FormatDuration(*ns));
}

std::string EngineText(const pb::ExplainedProbe& site) {
  if (site.engine() == pb::ENGINE_PATCH) return "patch";
  return "uprobe: " + site.why_not_patched();
}

std::vector<std::string> NotesOf(const pb::ExplainedProbe& site) {
  std::vector<std::string> notes(site.remarks().begin(), site.remarks().end());
  for (const pb::Field& field : site.probe().fields()) {
    if (!field.missing().empty())
      notes.push_back(fmt::format("{} is null: {}", field.name(), field.missing()));
  }
  return notes;
}

std::string SiteText(const pb::ExplainedProbe& site, const pb::Returns& costs,
                     const Output& output) {
  std::string text = output.Styled(Style::kStrong, Printable(NameOf(site.probe()))) + '\n';
  const auto add = [&text](std::string_view label, std::string_view value) {
    text += fmt::format("  {:<12} {}\n", label, Printable(value));
  };
  add("file", site.probe().path());
  add("site", fmt::format("address {:#x}, file offset {:#x}", site.address(), site.offset()));
  add("instruction", site.instruction());
  if (site.has_engine()) add("engine", EngineText(site));
  add("cost", CostText(site, costs));
  add("returns", site.returns());
  for (const std::string& note : NotesOf(site)) add("note", note);
  return text + '\n';
}

std::string SiteJson(const pb::ExplainedProbe& site, const pb::Returns& costs) {
  JsonBuilder json;
  json.BeginObject();
  json.Key("type").Text("site");
  json.Members(JsonProbe(site.probe()));
  json.Key("module").TextOrNull(site.probe().path());
  json.Key("address").Text(fmt::format("{:#x}", site.address()));
  json.Key("file_offset").Text(fmt::format("{:#x}", site.offset()));
  json.Key("instruction").TextOrNull(site.instruction());
  if (site.has_engine()) {
    json.Key("engine").Text(EngineName(site.engine()));
    json.Key("why_not_patched").TextOrNull(site.why_not_patched());
  }
  json.Key("stepped").Bool(site.is_stepped() && site.engine() != pb::ENGINE_PATCH);
  json.Key("cost_ns").Number(CostOfHitNs(site, costs));
  json.Key("returns").TextOrNull(site.returns());
  json.Key("notes").BeginArray();
  for (const std::string& note : NotesOf(site)) json.TextOrNull(note);
  return json.EndArray().EndObject().Line();
}

std::string NoticeJson(const std::string& notice) {
  JsonBuilder json;
  json.BeginObject();
  json.Key("type").Text("notice");
  json.Key("text").TextOrNull(notice);
  return json.EndObject().Line();
}

}  // namespace

Result<int> RunCommand(const ExplainCommand& command) {
  // The target command only shows which files are meant. It is never released, so it never runs.
  std::unique_ptr<TargetCommand> target;
  if (!command.live.targets.command.empty()) {
    PMUD_ASSIGN(target,
                TargetCommand::Prepare(command.live.targets.command, /*stdout_to_stderr=*/false));
  }
  PMUD_ASSIGN(const TraceRequest request,
              TraceRequest::Prepare(TraceRequest::Purpose::kExplain, command.live,
                                    SpecsAsTyped(command.specs), target.get()));
  PMUD_ASSIGN(const auto daemon,
              DaemonLink::Connect(command.live.socket, DaemonLink::Need::kReadingFiles));
  PMUD_ASSIGN(pb::Reply reply, request.Ask(*daemon));
  const auto& probes = reply.explanation().probes();
  if (command.live.request.engine == pb::ENGINE_PATCH && !probes.empty() && !probes[0].has_engine())
    return Fail("{} is too old for --fast. Restart it, or leave --fast out.",
                daemon->description());

  PMUD_ASSIGN(Output output, Output::Open(command.output));
  // A long answer comes in several replies.
  for (;;) {
    const pb::Explanation& part = reply.explanation();
    for (const pb::ExplainedProbe& site : part.probes()) {
      output.Write(command.is_json ? SiteJson(site, part.costs())
                                   : SiteText(site, part.costs(), output));
    }
    if (!part.more()) break;
    PMUD_TRY(daemon->Receive(reply));
  }
  // Notices usually go to stderr, but here they are part of the answer.
  for (const std::string& notice : reply.explanation().notices())
    output.Write(command.is_json ? NoticeJson(notice) : Printable(notice) + '\n');
  PMUD_TRY(output.Flush());
  return 0;
}

}  // namespace pmud
