#include "tests/harness/fixture.h"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>

namespace pmud::test {

namespace fs = std::filesystem;

// Relative to this binary, so that the object files are the same in every checkout.
static fs::path BuildFolder() {
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path();
}

std::string Program(const std::string& name) {
  return RunsWithFast() ? OwnProgram(name) : (BuildFolder() / "tests/targets" / name).string();
}

std::string OwnProgram(const std::string& name) {
  const fs::path built = BuildFolder() / "tests/targets";
  const fs::path own = "/run/programs";
  fs::create_directories(own);
  // Some programs look for a library beside themselves.
  for (const fs::directory_entry& entry : fs::directory_iterator(built)) {
    const fs::path& file = entry.path();
    if (file.filename() == name || file.extension() == ".so")
      fs::copy(file, own / file.filename(),
               fs::copy_options::skip_existing | fs::copy_options::recursive);
  }
  return own / name;
}

std::string SourceFile(const std::string& path) {
  return fs::canonical(BuildFolder() / "tests/source" / path);
}
std::string ClientPath() { return BuildFolder() / "bin/pmuclient"; }
std::string DaemonPath() {
  const char* other = std::getenv("PMUD_TEST_DAEMON");
  return other != nullptr ? other : BuildFolder() / "bin/pmud";
}

Words AsNobody(const Words& command) {
  return Words{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"} + command;
}

std::string ReadWhole(const std::string& path) {
  Result<std::string> content = ReadFile(path);
  if (!content.ok()) throw std::runtime_error(content.error().message);
  return *std::move(content);
}

void WriteWhole(const std::string& path, const std::string& content) {
  std::ofstream file(path);
  file << content;
  file.close();
  if (!file) throw std::runtime_error("cannot write " + path);
}

size_t CountOf(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

bool StatusHas(pid_t pid, const std::string& text) {
  return CountOf(ReadWhole(fmt::format("/proc/{}/status", pid)), text) > 0;
}

std::string LineOf(const std::string& file, const std::string& text, int after) {
  const std::string source = ReadWhole(SourceFile("tests/programs/" + file));
  return fmt::format("{}:{}", file, CountOf(source.substr(0, source.find(text)), "\n") + 1 + after);
}

std::string Puppet::Do(const std::string& order) {
  Write(order + "\n");
  return AwaitOut("\n");
}

void KernelTest::SetUp() {
  std::string folder = "/run/pmud-test-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  folder_ = folder;
  chmod(folder_.c_str(), 0755);
  StartDaemon();
}

void KernelTest::TearDown() {
  if (daemon_) {
    const Outcome outcome = EndDaemon(SIGTERM);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }
  if (!folder_.empty()) fs::remove_all(folder_);
}

Words KernelTest::DaemonCommand(const Words& flags) const {
  Words command = Words{DaemonPath(), "--socket", socket_path()} + flags;
  if (const char* flag = std::getenv("PMUD_TEST_DAEMON_FLAG")) command.emplace_back(flag);
  return command;
}

std::string KernelTest::StartDaemon(const Words& flags) {
  if (daemon_) {
    const Outcome outcome = EndDaemon(SIGTERM);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }
  daemon_ = std::make_unique<Child>(DaemonCommand(flags));
  return daemon_->AwaitErr("listening");
}

Outcome KernelTest::EndDaemon(int signal) {
  const std::unique_ptr<Child> ending = std::move(daemon_);
  ending->Signal(signal);
  Outcome outcome = ending->Finish();
  // A report from a symbolizer does not show in the daemon's status.
  // A killed daemon takes its symbolizers with it, and a leak check that is cut off complains.
  const char* sanitizer = signal == SIGKILL ? "Sanitizer:" : "Sanitizer";
  for (const char* report : {sanitizer, "runtime error:"})
    EXPECT_EQ(CountOf(outcome.err, report), 0) << outcome.err;
  return outcome;
}

bool KernelTest::UsesUprobeMulti() const {
  return RunClient({"doctor"}).out.find("ok       uprobe_multi") != std::string::npos;
}

Words KernelTest::Client(Words arguments) const {
  const std::set<std::string> tracing{"probe", "record", "stat", "top"};
  if (RunsWithFast() && !arguments.empty() && tracing.contains(arguments.front()))
    arguments.insert(arguments.begin() + 1, "--fast");
  return Words{"PMUD_SOCKET=" + socket_path(), ClientPath()} + arguments;
}

Words KernelTest::JsonClient(const Words& arguments) const {
  return Client(Words{arguments.front(), "--format", "json"} +
                Words(arguments.begin() + 1, arguments.end()));
}

Trace KernelTest::ProbeProgram(const std::string& name, const std::string& where,
                               const Words& arguments, const Words& options) const {
  return RunJson(Words{"probe", Program(name) + ":" + where} + options +
                 Words{"--", Program(name)} + arguments);
}

Words KernelTest::ProbeF(const Puppet& puppet, const Words& options) {
  return Words{"probe", Program("puppet") + ":f", "-p", puppet.pid_text()} + options;
}

void KernelTest::Shell(const std::string& script) const {
  const Outcome outcome = RunCommand({"sh", "-ec", "cd $0; " + script, folder_});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
}

std::string KernelTest::CopyIn(const std::string& path, const std::string& name) const {
  fs::copy_file(path, Path(name), fs::copy_options::overwrite_existing);
  return Path(name);
}

}  // namespace pmud::test
