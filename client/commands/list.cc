// pmuclient list: prints a SPEC for each function or marker that matches.
#include "client/commands/commands.h"
#include "client/connection/daemon_link.h"
#include "client/output/output.h"
#include "client/targets/debuginfod.h"
#include "client/targets/file_finder.h"
#include "client/targets/open_targets.h"
#include "common/text.h"

namespace pmud {
namespace {

Result<> AppendMatches(const ListCommand& command, const FoundSpec& spec, std::string& lines) {
  PMUD_ASSIGN(const auto daemon,
              DaemonLink::Connect(command.socket, DaemonLink::Need::kReadingFiles));
  pb::Request request;
  *request.mutable_list()->mutable_spec() = PassSpec(*daemon, spec);
  request.mutable_list()->set_with_details(command.with_details);
  PMUD_TRY(daemon->Send(request));
  const std::string prefix = Printable(spec.label) + ':';
  pb::Reply reply;
  do {
    PMUD_TRY(daemon->Receive(reply));
    const pb::FunctionList& list = reply.functions();
    for (int i = 0; i < list.names_size(); ++i) {
      lines.append(prefix).append(Printable(list.names(i)));
      if (i < list.details_size() && !list.details(i).empty())
        lines += '\t' + Printable(list.details(i));
      lines += '\n';
    }
  } while (reply.functions().more());
  for (const std::string& notice : reply.functions().notices()) Say(notice);
  return Ok{};
}

// A FILE alone means its functions and its markers. It is enough if the file has either.
Result<> AppendWholeFile(const ListCommand& command, FoundSpec spec, std::string& lines) {
  Result<> functions = AppendMatches(command, spec, lines);
  spec.where = "usdt:*";
  const Result<> markers = AppendMatches(command, spec, lines);
  if (markers.ok()) return Ok{};
  return functions;
}

}  // namespace

Result<int> RunCommand(const ListCommand& command) {
  PMUD_ASSIGN(const OpenedTargets targets, OpenTargets(command.targets));
  PMUD_ASSIGN(FileFinder finder, FileFinder::For(command.targets, /*program=*/"",
                                                 targets.cgroup.processes, command.socket));
  std::string lines;
  for (const std::string& text : command.specs) {
    PMUD_ASSIGN(const FoundSpec spec, finder.Find(text));
    FetchDebugFiles(spec.files, command.socket);
    PMUD_TRY(spec.has_where ? AppendMatches(command, spec, lines)
                            : AppendWholeFile(command, spec, lines));
  }
  PMUD_ASSIGN(Output output, Output::Open(command.output));
  output.Write(lines);
  PMUD_TRY(output.Flush());
  return 0;
}

}  // namespace pmud
