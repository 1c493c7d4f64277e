#include "client/commands/commands.h"
#include "client/daemon_link.h"
#include "client/output.h"
#include "client/trace_request.h"
#include "common/text.h"

namespace pmud {
namespace {

Result<> ListOne(const Options& options, const FoundSpec& spec, std::string& lines) {
  PMUD_ASSIGN(const auto daemon,
              DaemonLink::Connect(options.socket, DaemonLink::Need::kReadingFiles));
  pb::Request request;
  *request.mutable_list()->mutable_spec() = daemon->Pass(spec);
  PMUD_TRY(daemon->Send(request));
  pb::Reply reply;
  do {
    PMUD_TRY(daemon->Receive(reply));
    for (const std::string& name : reply.functions().names()) {
      lines += Printable(fmt::format("{}:{}", spec.label, name)) + '\n';
    }
  } while (reply.functions().more());
  for (const std::string& notice : reply.functions().notices()) Say(notice);
  return Ok{};
}

}  // namespace

Result<int> List(const Options& options) {
  for (const pid_t pid : options.pids) PMUD_TRY(OpenTargetProcess(pid));
  PMUD_ASSIGN(FileFinder finder, FileFinder::For(options.pids, "", false));
  std::string lines;
  for (const std::string& text : options.specs) {
    PMUD_ASSIGN(const FoundSpec spec, finder.Find(text));
    PMUD_TRY(ListOne(options, spec, lines));
  }
  PMUD_ASSIGN(Output output, Output::Open(options.output));
  output.Write(lines);
  PMUD_TRY(output.Flush());
  return 0;
}

}  // namespace pmud
