#include <fnmatch.h>

#include "client/commands/commands.h"
#include "client/connection/daemon_link.h"
#include "client/output/output.h"
#include "client/views/parts/json_parts.h"
#include "client/views/parts/table.h"
#include "common/text.h"

namespace pmud {

Result<int> Events(const Options& options) {
  PMUD_ASSIGN(const auto daemon,
              DaemonLink::Connect(options.socket, DaemonLink::Need::kReadingFiles));
  pb::Request request;
  request.mutable_events();
  PMUD_TRY(daemon->Send(request));
  pb::Reply reply;
  PMUD_TRY(daemon->Receive(reply));

  std::vector<Column> columns(3);
  std::string json;
  bool has_pmu = false;
  for (const pb::Event& event : reply.events().events()) {
    has_pmu = has_pmu || event.source() != "software";
    if (fnmatch(options.glob.c_str(), event.name().c_str(), FNM_CASEFOLD) != 0) continue;
    columns[0].cells.push_back(Printable(event.name()));
    columns[1].cells.push_back(Printable(event.source()));
    columns[2].cells.push_back(Printable(event.description()));
    json += fmt::format(R"({{"type":"event","name":{},"source":{},"description":{}}})"
                        "\n",
                        JsonString(event.name()), JsonString(event.source()),
                        JsonString(event.description()));
  }
  if (!has_pmu) Say("this machine has no PMU that pmud may use, so it has only software events.");
  if (json.empty())
    return Fail("no event matches \"{}\". See all with: pmuclient events", options.glob);
  PMUD_ASSIGN(Output output, Output::Open(options.output));
  if (options.view.format.is_json()) {
    output.Write(json);
  } else {
    for (const std::string& line : TableLines(columns)) output.Write(line + '\n');
  }
  PMUD_TRY(output.Flush());
  return 0;
}

}  // namespace pmud
