// pmuclient sessions: lists the sessions that the daemon is running or keeping.
#include <pwd.h>

#include "client/commands/commands.h"
#include "client/connection/daemon_link.h"
#include "client/output/output.h"
#include "client/views/parts/json_builder.h"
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

std::string SessionJson(const pb::SessionInfo& session) {
  JsonBuilder json;
  json.BeginObject();
  json.Key("type").Text("session");
  json.Key("id").Number(session.id());
  json.Key("state").Text(StateName(session.state()));
  json.Key("uid").Number(session.uid());
  json.Key("user").TextOrNull(UserName(session.uid()));
  json.Key("start_wall_ns").Number(session.start_wall_ns());
  json.Key("specs").BeginArray();
  for (const std::string& spec : session.specs()) json.TextOrNull(spec);
  json.EndArray();
  json.Key("pids").BeginArray();
  for (const uint32_t pid : session.pids()) json.Number(pid);
  json.EndArray();
  json.Key("cgroups").BeginArray();
  for (const std::string& cgroup : session.cgroups()) json.TextOrNull(cgroup);
  json.EndArray();
  json.Key("watchers").Number(session.watchers());
  json.Key("samples").Number(session.has_samples() ? std::optional(session.samples())
                                                   : std::nullopt);
  json.Key("kept_samples")
      .Number(session.has_kept_samples() ? std::optional(session.kept_samples()) : std::nullopt);
  return json.EndObject().Line();
}

// The cells are in the order of SessionTable's columns.
std::vector<std::string> SessionCells(const pb::SessionInfo& session) {
  std::vector<std::string> targets(session.cgroups().begin(), session.cgroups().end());
  for (const uint32_t pid : session.pids()) targets.push_back(std::to_string(pid));
  // The wall clock may have been set back.
  const uint64_t now_ns = std::max(NowNs(CLOCK_REALTIME), session.start_wall_ns());
  return {std::to_string(session.id()),
          Printable(UserName(session.uid())),
          std::string(StateName(session.state())),
          FormatDuration(now_ns - session.start_wall_ns()),
          std::to_string(session.watchers()),
          session.has_samples() ? WithCommas(session.samples()) : "-",
          targets.empty() ? "all" : Printable(Several(targets)),
          Printable(Several({session.specs().begin(), session.specs().end()}))};
}

std::vector<std::string> SessionTable(const pb::SessionList& list) {
  const auto number = [](const char* heading) { return Column{true, {heading}}; };
  const auto text = [](const char* heading) { return Column{false, {heading}}; };
  std::vector<Column> columns{number("id"),      text("user"),       text("state"),
                              number("age"),     number("watchers"), number("samples"),
                              text("processes"), text("probes")};
  for (const pb::SessionInfo& session : list.sessions()) {
    const std::vector<std::string> cells = SessionCells(session);
    for (size_t i = 0; i < columns.size(); ++i) columns[i].cells.push_back(cells[i]);
  }
  return TableLines(columns);
}

}  // namespace

Result<int> RunCommand(const SessionsCommand& command) {
  PMUD_ASSIGN(const pb::SessionList list, AskForSessions(command.socket));
  PMUD_ASSIGN(Output output, Output::Open(command.output));
  if (list.sessions().empty()) {
    Say("there are no sessions.");
  } else if (command.is_json) {
    for (const pb::SessionInfo& session : list.sessions()) output.Write(SessionJson(session));
  } else {
    for (const std::string& line : SessionTable(list)) output.Write(line + '\n');
  }
  PMUD_TRY(output.Flush());
  return 0;
}

}  // namespace pmud
