#include <fmt/format.h>
#include <pwd.h>

#include "client/commands/commands.h"
#include "client/connection/daemon_link.h"
#include "client/output/output.h"
#include "client/views/parts/json_parts.h"
#include "client/views/parts/table.h"
#include "common/clock.h"
#include "common/quantities.h"
#include "common/text.h"
#include "trace/session_state.h"

namespace pmud {
namespace {

std::string UserName(uid_t uid) {
  const passwd* user = getpwuid(uid);
  return user != nullptr ? user->pw_name : std::to_string(uid);
}

std::string JsonLine(const pb::SessionInfo& info) {
  std::vector<std::string> specs;
  for (const std::string& spec : info.specs()) specs.push_back(JsonString(spec));
  return fmt::format(
      R"({{"type":"session","id":{},"state":"{}","uid":{},"user":{},"start_wall_ns":{},"specs":[{}],"pids":[{}],)"
      R"("watchers":{},"samples":{},"kept_samples":{}}})"
      "\n",
      info.id(), StateName(info.state()), info.uid(), JsonString(UserName(info.uid())),
      info.start_wall_ns(), fmt::join(specs, ","), fmt::join(info.pids(), ","), info.watchers(),
      info.has_samples() ? std::to_string(info.samples()) : "null",
      info.has_kept_samples() ? std::to_string(info.kept_samples()) : "null");
}

std::vector<std::string> Cells(const pb::SessionInfo& info) {
  std::vector<std::string> pids;
  for (const uint32_t pid : info.pids()) pids.push_back(std::to_string(pid));
  const uint64_t now_ns = std::max(NowNs(CLOCK_REALTIME), info.start_wall_ns());
  return {std::to_string(info.id()),
          Printable(UserName(info.uid())),
          std::string(StateName(info.state())),
          FormatDuration(now_ns - info.start_wall_ns()),
          std::to_string(info.watchers()),
          info.has_samples() ? WithCommas(info.samples()) : "-",
          pids.empty() ? "all" : Several(pids),
          Printable(Several({info.specs().begin(), info.specs().end()}))};
}

}  // namespace

Result<pb::SessionList> AskForSessions(const Options& options) {
  PMUD_ASSIGN(const auto daemon,
              DaemonLink::Connect(options.socket, DaemonLink::Need::kRunningDaemon));
  pb::Request request;
  request.mutable_sessions();
  PMUD_TRY(daemon->Send(request));
  pb::Reply reply;
  PMUD_TRY(daemon->Receive(reply));
  return reply.sessions();
}

Result<int> Sessions(const Options& options) {
  PMUD_ASSIGN(const pb::SessionList list, AskForSessions(options));
  PMUD_ASSIGN(Output output, Output::Open(options.output));
  std::vector<Column> columns{{true, {"id"}},         {false, {"user"}},    {false, {"state"}},
                              {true, {"age"}},        {true, {"watchers"}}, {true, {"samples"}},
                              {false, {"processes"}}, {false, {"probes"}}};
  const bool is_json = options.view.format.is_json();
  for (const pb::SessionInfo& info : list.sessions()) {
    if (is_json) output.Write(JsonLine(info));
    auto column = columns.begin();
    for (std::string& cell : Cells(info)) (column++)->cells.push_back(std::move(cell));
  }
  if (list.sessions().empty()) {
    Say("there are no sessions.");
  } else if (!is_json) {
    for (const std::string& line : TableLines(columns)) output.Write(line + '\n');
  }
  PMUD_TRY(output.Flush());
  return 0;
}

}  // namespace pmud
