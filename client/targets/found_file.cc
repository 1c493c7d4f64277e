#include "client/targets/found_file.h"

namespace pmud {

pb::File PassFile(DaemonLink& daemon, const FoundFile& file) {
  pb::File message;
  message.set_descriptor(daemon.Pass(file.fd->get()));
  message.set_path(file.path);
  message.set_user(file.found_through);
  for (const Fd& debug_file : *file.debug_files)
    message.add_debug_files(daemon.Pass(debug_file.get()));
  return message;
}

pb::Spec PassSpec(DaemonLink& daemon, const FoundSpec& spec) {
  pb::Spec message;
  message.set_label(spec.label);
  message.set_where(spec.where);
  for (const FoundFile& file : spec.files) *message.add_files() = PassFile(daemon, file);
  return message;
}

Result<std::vector<pb::InspectedFile>> InspectFiles(const std::vector<FoundFile>& files,
                                                    const std::string& socket) {
  PMUD_ASSIGN(const auto daemon, DaemonLink::Connect(socket, DaemonLink::Need::kReadingFiles));
  pb::Request request;
  pb::InspectRequest& inspect = *request.mutable_inspect();
  for (const FoundFile& file : files) *inspect.add_files() = PassFile(*daemon, file);
  PMUD_ASSIGN(const pb::Reply reply, daemon->Ask(request));
  const auto& answers = reply.inspection().files();
  std::vector<pb::InspectedFile> inspected(answers.begin(), answers.end());
  inspected.resize(files.size());
  return inspected;
}

}  // namespace pmud
