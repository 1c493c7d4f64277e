#include "client/analysis/probes/process_functions.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "common/text.h"

namespace pmud {
namespace {

// Each of these only prepares a setting, and then runs the program that one of its words names.
constexpr auto kLaunchers = std::to_array<std::string_view>(
    {"chrt", "env", "ionice", "nice", "nohup", "numactl", "prlimit", "setarch", "setpriv", "setsid",
     "stdbuf", "taskset", "time", "timeout"});

std::optional<std::string> ProgramNamed(const std::string& word) {
  if (word.find('/') == std::string::npos) return FindOnPath(word);
  std::error_code ignored;
  return std::filesystem::is_regular_file(word, ignored) ? std::optional(word) : std::nullopt;
}

// For "env LD_PRELOAD=libjemalloc.so.2 ./server", returns the library and the server.
std::vector<std::string> FilesNamedByLauncher(const std::vector<std::string>& command) {
  constexpr std::string_view kPreload = "LD_PRELOAD=";
  const auto is_launcher = [](const std::string& word) {
    return std::ranges::count(kLaunchers, BaseName(word)) > 0;
  };
  std::vector<std::string> names;
  if (command.empty() || !is_launcher(command.front())) return names;
  for (std::string word : std::span(command).subspan(1)) {
    if (word.starts_with(kPreload)) {
      std::ranges::replace(word, ' ', ':');
      for (const std::string_view name : Split(std::string_view(word).substr(kPreload.size()), ':'))
        names.emplace_back(name);
    } else if (const std::optional<std::string> program = ProgramNamed(word)) {
      names.push_back(*program);
      if (!is_launcher(word)) break;
    }
  }
  return names;
}

}  // namespace

Result<std::vector<FoundFile>> FilesToSearch(const TargetOptions& targets,
                                             const std::vector<std::string>& libraries,
                                             FileFinder& finder) {
  const std::vector<FoundFile> in_use = finder.FilesOfTargets();
  std::vector<FoundFile> later;
  for (const std::string& library : libraries) {
    PMUD_ASSIGN(const FoundSpec found, finder.Find(library + ":*"));
    std::vector<FoundFile> own;
    AddNewElfFiles(found.files, own);
    if (own.empty()) return Fail("--library {} is no program and no shared library.", library);
    AddNewElfFiles(own, later);
  }
  std::vector<std::string> guesses = FilesNamedByLauncher(targets.command);
  const bool is_script = !in_use.empty() && !FileStartsWith(in_use.front().fd->get(), kElfMagic);
  if (is_script || targets.follow || targets.has_cgroups()) guesses.emplace_back("libc");
  for (const std::string& guess : guesses) {
    const Result<FoundSpec> found = finder.Find(guess + ":*");
    if (found.ok()) AddNewElfFiles(found->files, later);
  }

  std::vector<FoundFile> files;
  AddNewElfFiles(in_use, files);
  AddNewElfFiles(later, files);
  AddNewElfFiles(finder.FilesToCome(later), files);
  if (files.empty()) return Fail("the target has no program file. Is it a kernel thread?");
  return files;
}

PlannedSpec SpecForProcess(const ProcessFunction& function, const std::vector<FoundFile>& files) {
  pb::Spec settings;
  for (const std::string_view capture : Split(function.captures, ' '))
    settings.add_captures(std::string(capture));
  settings.set_samples(function.samples);
  settings.set_is_for_process(true);
  settings.set_is_optional(true);
  return {{.label = std::string(BaseName(files.front().path)),
           .where = std::string(function.symbol),
           .files = files},
          settings};
}

}  // namespace pmud
