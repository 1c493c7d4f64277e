// pmuclient list: prints a SPEC for each function or marker that matches. Without a SPEC, it prints
// the files of the targets.
#include "client/commands/commands.h"
#include "client/connection/daemon_link.h"
#include "client/output/output.h"
#include "client/targets/debuginfod.h"
#include "client/targets/file_finder.h"
#include "client/targets/open_targets.h"
#include "client/targets/search/matching_files.h"
#include "client/targets/search/spec_search.h"
#include "client/targets/search/spec_shape.h"
#include "client/targets/target_command.h"
#include "common/text.h"

namespace pmud {
namespace {

// Gathers the lines, so that nothing is written if any SPEC is wrong.
class Lister {
 public:
  Lister(const ListCommand& command, FileFinder& finder) : command_(command), finder_(finder) {}

  const std::string& lines() const { return lines_; }

  Result<> AddFilesOfTargets() {
    PMUD_ASSIGN(const std::vector<FoundFile> files, AllFilesOfTargets(finder_));
    for (const FoundFile& file : files)
      AddLine(file.path, command_.with_details ? "or for short, " + ShortNameOf(file) : "");
    return Ok{};
  }

  Result<> AddSpec(const std::string& text) {
    const bool has_where = SeparatorOf(text) != std::string::npos;
    return has_where ? AddMatchesOf(text) : AddFileOrFunction(text);
  }

 private:
  void AddLine(std::string_view spec, std::string_view details) {
    lines_ += Printable(spec);
    if (!details.empty()) lines_ += '\t' + Printable(details);
    lines_ += '\n';
  }

  // A word by itself is a FILE if there is such a file. Otherwise the targets may have the
  // function.
  Result<> AddFileOrFunction(const std::string& word) {
    const Result<std::vector<FoundSpec>> files = FilesNamed(word);
    if (!files.ok()) {
      const bool may_be_function = finder_.has_target() && !word.starts_with("lib") &&
                                   !word.starts_with('.') && !word.starts_with('/');
      return may_be_function ? AddMatchesOf(word) : files.error();
    }
    // With a target, `list sleep` asks for libc's function, and not for the command on PATH.
    const bool is_unused = std::ranges::count(finder_.unused_labels(), word) > 0;
    if (is_unused && word.find('/') == std::string::npos && AddMatchesOf(word).ok()) return Ok{};

    const size_t size_before = lines_.size();
    Result<> last = Ok{};
    for (const FoundSpec& file : *files) last = AddWholeFile(file);
    if (lines_.size() > size_before) return Ok{};
    return last;
  }

  Result<std::vector<FoundSpec>> FilesNamed(const std::string& word) {
    std::vector<FoundFile> files;
    if (IsFileGlob(word)) {
      PMUD_ASSIGN(files, FilesMatching(word, finder_));
    } else {
      PMUD_ASSIGN(FoundSpec found, finder_.Find(word));
      if (!AreDifferentLibraries(found.files)) return std::vector{std::move(found)};
      files = found.files;
    }
    std::vector<FoundSpec> specs;
    specs.reserve(files.size());
    for (const FoundFile& file : files) specs.push_back({file.path, "*", {file}});
    return specs;
  }

  // A file that was searched for is shown by its path, since that is what the user wants to learn.
  Result<> AddMatchesOf(const std::string& text) {
    PMUD_ASSIGN(const std::vector<FoundSpec> specs, FindSpecs({text}, finder_));
    const size_t size_before = lines_.size();
    Result<> last = Ok{};
    for (const FoundSpec& spec : specs) {
      FetchDebugFiles(spec.files, finder_.reading());
      if (!spec.was_searched_for) return AddMatches(spec);
      for (const FoundFile& file : spec.files) last = AddMatches({file.path, spec.where, {file}});
    }
    if (lines_.size() > size_before) return Ok{};
    return last;
  }

  // That means its functions and its markers. It is enough if the file has either.
  Result<> AddWholeFile(FoundSpec spec) {
    FetchDebugFiles(spec.files, finder_.reading());
    Result<> functions = AddMatches(spec);
    spec.where = "usdt:*";
    const Result<> markers = AddMatches(spec);
    if (markers.ok()) return Ok{};
    return functions;
  }

  Result<> AddMatches(const FoundSpec& spec) {
    PMUD_ASSIGN(const auto daemon,
                DaemonLink::Connect(command_.socket, DaemonLink::Need::kReadingFiles));
    pb::Request request;
    PMUD_TRY(finder_.reading().debug_folders.AddTo(request, *daemon));
    *request.mutable_list()->mutable_spec() = PassSpec(*daemon, spec);
    request.mutable_list()->set_with_details(command_.with_details);
    PMUD_TRY(daemon->Send(request));
    pb::Reply reply;
    do {
      PMUD_TRY(daemon->Receive(reply));
      const pb::FunctionList& list = reply.functions();
      for (int i = 0; i < list.names_size(); ++i) {
        const bool has_details = i < list.details_size();
        AddLine(spec.label + ':' + list.names(i), has_details ? list.details(i) : "");
      }
    } while (reply.functions().more());
    for (const std::string& notice : reply.functions().notices()) SayOnce(notice);
    return Ok{};
  }

  const ListCommand& command_;
  FileFinder& finder_;
  std::string lines_;
};

}  // namespace

Result<int> RunCommand(const ListCommand& command) {
  // The target command only shows which files are meant. It is never released, so it never runs.
  std::unique_ptr<TargetCommand> target;
  if (!command.targets.command.empty()) {
    PMUD_ASSIGN(target,
                TargetCommand::Prepare(command.targets.command, /*stdout_to_stderr=*/false));
  }
  AllowManyDescriptors();
  PMUD_ASSIGN(const OpenedTargets opened, OpenTargets(command.targets));
  const std::string program = target ? target->program() : "";
  PMUD_ASSIGN(FileFinder finder, FileFinder::For(command.targets, opened, program, command.socket));
  Lister lister(command, finder);
  if (command.specs.empty()) PMUD_TRY(lister.AddFilesOfTargets());
  for (const std::string& spec : command.specs) PMUD_TRY(lister.AddSpec(spec));
  PMUD_ASSIGN(Output output, Output::Open(command.output));
  output.Write(lister.lines());
  PMUD_TRY(output.Flush());
  return 0;
}

}  // namespace pmud
