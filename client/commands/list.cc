#include "client/commands/commands.h"
#include "client/connection/daemon_link.h"
#include "client/live/trace_request.h"
#include "client/output/output.h"
#include "client/targets/debuginfod.h"
#include "common/text.h"

namespace pmud {
namespace {

Result<> ListOne(const Options& options, const FoundSpec& spec, std::string& lines) {
  PMUD_ASSIGN(const auto daemon,
              DaemonLink::Connect(options.socket, DaemonLink::Need::kReadingFiles));
  pb::Request request;
  *request.mutable_list()->mutable_spec() = daemon->Pass(spec);
  request.mutable_list()->set_with_details(options.with_details);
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

}  // namespace

Result<int> List(const Options& options) {
  for (const pid_t pid : options.pids) PMUD_TRY(OpenTargetProcess(pid));
  PMUD_ASSIGN(const Cgroup cgroup, OpenCgroup(options.cgroup));
  PMUD_ASSIGN(FileFinder finder, FileFinder::For(options, "", cgroup.processes));
  std::string lines;
  for (const std::string& text : options.specs) {
    PMUD_ASSIGN(FoundSpec spec, finder.Find(text));
    FetchDebugFiles(spec.files, options.socket);
    Result<> listed = ListOne(options, spec, lines);
    spec.where = "usdt:*";
    if (!spec.has_where && ListOne(options, spec, lines).ok()) continue;
    if (!listed.ok()) return listed.error();
  }
  PMUD_ASSIGN(Output output, Output::Open(options.output));
  output.Write(lines);
  PMUD_TRY(output.Flush());
  return 0;
}

}  // namespace pmud
