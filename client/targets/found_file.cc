#include "client/targets/found_file.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

namespace pmud {

bool Includes(const std::vector<FoundFile>& files, const FoundFile& file) {
  return std::ranges::count(files, file.fd, &FoundFile::fd) > 0;
}

void AddNewElfFiles(const std::vector<FoundFile>& more, std::vector<FoundFile>& files) {
  for (const FoundFile& file : more) {
    if (!Includes(files, file) && FileStartsWith(file.fd->get(), kElfMagic)) files.push_back(file);
  }
}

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
  message.set_is_one_of_several(spec.is_one_of_several);
  for (const FoundFile& file : spec.files) *message.add_files() = PassFile(daemon, file);
  return message;
}

Result<DebugFolders> DebugFolders::Open(const std::vector<std::string>& paths) {
  DebugFolders opened;
  for (const std::string& path : paths) {
    Fd folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!folder.valid()) {
      return Fail("cannot open --debug-dir {}: {}. Name the folder that has the debug files.", path,
                  ErrnoText(errno));
    }
    std::error_code ignored;
    opened.folders_.push_back({.fd = std::make_shared<Fd>(std::move(folder)),
                               .path = std::filesystem::canonical(path, ignored)});
  }
  return opened;
}

Result<> DebugFolders::AddTo(pb::Request& request, DaemonLink& daemon) const {
  if (!folders_.empty()) PMUD_TRY(daemon.RequireRevision(1, "--debug-dir"));
  for (const FoundFile& folder : folders_) {
    pb::Folder& message = *request.add_debug_folders();
    message.set_descriptor(daemon.Pass(folder.fd->get()));
    message.set_path(folder.path);
  }
  return Ok{};
}

Result<std::vector<pb::InspectedFile>> InspectFiles(const std::vector<FoundFile>& files,
                                                    const FileReading& reading,
                                                    const pb::InspectRequest& search) {
  PMUD_ASSIGN(const auto daemon,
              DaemonLink::Connect(reading.socket, DaemonLink::Need::kReadingFiles));
  if (!search.wheres().empty())
    PMUD_TRY(daemon->RequireRevision(1, "a SPEC that names no single file"));
  pb::Request request;
  PMUD_TRY(reading.debug_folders.AddTo(request, *daemon));
  pb::InspectRequest& inspect = *request.mutable_inspect();
  inspect = search;
  for (const FoundFile& file : files) *inspect.add_files() = PassFile(*daemon, file);
  PMUD_ASSIGN(const pb::Reply reply, daemon->Ask(request));
  const auto& answers = reply.inspection().files();
  std::vector<pb::InspectedFile> inspected(answers.begin(), answers.end());
  inspected.resize(files.size());
  return inspected;
}

}  // namespace pmud
