#include "client/commands/commands.h"
#include "client/live/trace_request.h"
#include "client/output/output.h"
#include "client/views/parts/json_parts.h"
#include "common/quantities.h"
#include "common/text.h"

namespace pmud {
namespace {

std::optional<uint64_t> CostNs(const pb::ExplainedProbe& probe, const pb::Returns& costs) {
  if (!costs.has_trap()) return std::nullopt;
  return costs.trap().ns() + (probe.is_stepped() ? costs.step().ns() : 0);
}

std::vector<std::string> Remarks(const pb::ExplainedProbe& probe) {
  std::vector<std::string> remarks(probe.remarks().begin(), probe.remarks().end());
  for (const pb::Field& field : probe.probe().fields()) {
    if (!field.missing().empty())
      remarks.push_back(fmt::format("{} is null: {}", field.name(), field.missing()));
  }
  return remarks;
}

std::string AsText(const pb::ExplainedProbe& probe, const pb::Returns& costs,
                   const Output& output) {
  std::string text = output.Styled(Style::kStrong, Printable(NameOf(probe.probe()))) + '\n';
  const auto add = [&text](std::string_view label, std::string_view value) {
    text += fmt::format("  {:<12} {}\n", label, Printable(value));
  };
  const std::optional<uint64_t> ns = CostNs(probe, costs);
  add("file", probe.probe().path());
  add("site", fmt::format("address {:#x}, file offset {:#x}", probe.address(), probe.offset()));
  add("instruction", probe.instruction());
  add("cost",
      fmt::format(
          "a trap{}{}",
          probe.is_stepped() ? " and a single step" : ", and the kernel emulates the instruction",
          ns ? fmt::format(": about {} a hit, before any stack", FormatDuration(*ns)) : ""));
  add("returns", probe.returns());
  for (const std::string& remark : Remarks(probe)) add("note", remark);
  return text + '\n';
}

std::string AsJson(const pb::ExplainedProbe& probe, const pb::Returns& costs) {
  std::string notes;
  for (const std::string& remark : Remarks(probe))
    notes += (notes.empty() ? "" : ",") + JsonString(remark);
  return fmt::format(
      R"({{"type":"site"{},"module":{},"address":"{:#x}","file_offset":"{:#x}","instruction":{},"stepped":{},"cost_ns":{},"returns":{},"notes":[{}]}})"
      "\n",
      JsonProbe(probe.probe()), JsonString(probe.probe().path()), probe.address(), probe.offset(),
      JsonString(probe.instruction()), probe.is_stepped(), JsonNumber(CostNs(probe, costs)),
      JsonString(probe.returns()), notes);
}

}  // namespace

Result<int> Explain(const Options& options) {
  // The command only shows which files are meant. It is never released.
  std::unique_ptr<TargetCommand> command;
  if (!options.target_command.empty()) {
    PMUD_ASSIGN(command, TargetCommand::Prepare(options.target_command, false));
  }
  PMUD_ASSIGN(const TraceRequest request, TraceRequest::Prepare(options, command.get()));
  PMUD_ASSIGN(const auto daemon,
              DaemonLink::Connect(options.socket, DaemonLink::Need::kReadingFiles));
  PMUD_TRY(request.SendTo(*daemon, &pb::Request::mutable_explain));
  pb::Reply reply;
  PMUD_TRY(daemon->Receive(reply));
  PMUD_ASSIGN(Output output, Output::Open(options.output));
  for (;;) {
    const pb::Explanation& explanation = reply.explanation();
    for (const pb::ExplainedProbe& probe : explanation.probes()) {
      output.Write(options.view.format.is_json() ? AsJson(probe, explanation.costs())
                                                 : AsText(probe, explanation.costs(), output));
    }
    if (!explanation.more()) break;
    PMUD_TRY(daemon->Receive(reply));
  }
  // Here they are part of the answer.
  for (const std::string& notice : reply.explanation().notices()) {
    output.Write(options.view.format.is_json() ? fmt::format(R"({{"type":"notice","text":{}}})"
                                                             "\n",
                                                             JsonString(notice))
                                               : Printable(notice) + '\n');
  }
  PMUD_TRY(output.Flush());
  return 0;
}

}  // namespace pmud
