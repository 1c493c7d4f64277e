#include "client/targets/inspect.h"

#include "client/connection/daemon_link.h"

namespace pmud {

Result<std::vector<pb::InspectedFile>> Inspect(const std::vector<FoundFile>& files,
                                               const std::string& socket) {
  PMUD_ASSIGN(const auto daemon, DaemonLink::Connect(socket, DaemonLink::Need::kReadingFiles));
  pb::Request request;
  pb::InspectRequest& inspect = *request.mutable_inspect();
  for (const FoundFile& file : files) *inspect.add_files() = daemon->Pass(file);
  PMUD_TRY(daemon->Send(request));
  pb::Reply reply;
  PMUD_TRY(daemon->Receive(reply));
  std::vector<pb::InspectedFile> inspected(reply.inspection().files().begin(),
                                           reply.inspection().files().end());
  inspected.resize(files.size());
  return inspected;
}

}  // namespace pmud
