#include "tests/kernel/patch_fixture.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/os/process.h"

namespace pmud::test {
namespace {

std::string ReadPart(const std::string& path, uint64_t offset, size_t bytes) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string content(bytes, '\0');
  EXPECT_GT(pread(file.get(), content.data(), bytes, static_cast<off_t>(offset)), 0) << path;
  return content;
}

}  // namespace

Trace PatchTest::TraceUnchanged(const Words& arguments, const Words& command) const {
  const Outcome untraced = RunCommand(command);
  Outcome traced = RunClient(arguments + Words{"--fast", "--format", "json", "-o", Path("trace")} +
                             Words{"--"} + command);
  EXPECT_EQ(traced.status, untraced.status) << traced.err;
  EXPECT_EQ(traced.out, untraced.out);
  traced.out = ReadWhole(Path("trace"));
  return ParseTrace(traced);
}

void ExpectAllPatched(const Trace& trace) {
  EXPECT_GT(trace.summary.at("engines/patch/hits"), 0) << trace.err;
  EXPECT_EQ(trace.summary.at("engines/uprobe/functions"), 0) << trace.err;
  EXPECT_EQ(trace.summary.at("lost"), 0) << trace.err;
}

std::string StateOfCode(pid_t pid) {
  const Result<std::vector<Mapping>> mappings = ReadMappings(pid);
  std::string state = StateOfOwnCode(pid);
  for (const Mapping& mapping : *mappings) {
    if (mapping.path == "/dev/zero") state += "shared memory\n";
    if (mapping.is_code && mapping.path.empty()) state += "code of no file\n";
  }
  return state;
}

std::string StateOfOwnCode(pid_t pid) {
  const Result<std::vector<Mapping>> mappings = ReadCodeMappings(pid);
  std::string state;
  for (const Mapping& mapping : *mappings) {
    if (mapping.inode == 0 && mapping.path != "[vdso]") continue;
    const size_t bytes = mapping.end - mapping.start;
    const std::string running = ReadPart(fmt::format("/proc/{}/mem", pid), mapping.start, bytes);
    state += fmt::format("{:x} {} {:x}\n", mapping.start, mapping.path,
                         std::hash<std::string>()(running));
  }
  return state;
}

}  // namespace pmud::test
