// pmuclient events: lists the counters that -e takes on this machine.
#include <fnmatch.h>

#include "client/commands/commands.h"
#include "client/connection/daemon_link.h"
#include "client/output/output.h"
#include "client/views/parts/json_builder.h"
#include "client/views/parts/table.h"
#include "common/text.h"

namespace pmud {
namespace {

std::string EventJson(const pb::Event& event) {
  JsonBuilder json;
  json.BeginObject();
  json.Key("type").Text("event");
  json.Key("name").TextOrNull(event.name());
  json.Key("source").TextOrNull(event.source());
  json.Key("description").TextOrNull(event.description());
  return json.EndObject().Line();
}

std::vector<std::string> EventTable(const std::vector<pb::Event>& events) {
  Column names;
  Column sources;
  Column descriptions;
  for (const pb::Event& event : events) {
    names.cells.push_back(Printable(event.name()));
    sources.cells.push_back(Printable(event.source()));
    descriptions.cells.push_back(Printable(event.description()));
  }
  return TableLines({names, sources, descriptions});
}

}  // namespace

Result<int> RunCommand(const EventsCommand& command) {
  PMUD_ASSIGN(const auto daemon,
              DaemonLink::Connect(command.socket, DaemonLink::Need::kReadingFiles));
  pb::Request request;
  request.mutable_events();
  PMUD_ASSIGN(const pb::Reply reply, daemon->Ask(request));

  std::vector<pb::Event> matching;
  bool has_pmu = false;
  for (const pb::Event& event : reply.events().events()) {
    if (event.source() != "software") has_pmu = true;
    if (fnmatch(command.glob.c_str(), event.name().c_str(), FNM_CASEFOLD) == 0)
      matching.push_back(event);
  }
  if (!has_pmu) Say("this machine has no PMU that pmud may use, so it has only software events.");
  if (matching.empty())
    return Fail("no event matches \"{}\". See all with: pmuclient events", command.glob);

  PMUD_ASSIGN(Output output, Output::Open(command.output));
  if (command.is_json) {
    for (const pb::Event& event : matching) output.Write(EventJson(event));
  } else {
    for (const std::string& line : EventTable(matching)) output.Write(line + '\n');
  }
  PMUD_TRY(output.Flush());
  return 0;
}

}  // namespace pmud
