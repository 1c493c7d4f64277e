// floor FILE OFFSET PID: puts an empty BPF program on one instruction, attached as pmud would
// attach it, until stdin closes. What that costs the target is the kernel's own price for a hit.
#include <unistd.h>

#include <cstdio>

#include "common/text.h"
#include "daemon/capture/uprobe_links.h"

namespace pmud {
namespace {

Result<> Run(const std::vector<std::string>& arguments) {
  const auto offset = arguments.size() == 3 ? ParseNumber<uint64_t>(arguments[1]) : std::nullopt;
  const auto pid = offset ? ParseNumber<pid_t>(arguments[2]) : std::nullopt;
  if (!pid) return Fail("usage: floor FILE OFFSET PID");
  PMUD_ASSIGN(const Fd file, OpenRegularFile(arguments[0]));
  PMUD_ASSIGN(const Fd program, LoadEmptyProgram(HasUprobeMulti()));
  const Uprobe probe{*offset};
  std::vector<UprobeLink> links;
  std::vector<uint64_t> refused;
  PMUD_TRY(AttachUprobes({program.get(), HasUprobeMulti(), file.get(), *pid}, {&probe, 1}, links,
                         refused));
  if (links.empty()) return Fail("the probe was refused");
  PMUD_TRY(WriteAll(STDERR_FILENO, "attached\n"));
  PMUD_TRY(ReadAll(STDIN_FILENO));
  return Ok{};
}

}  // namespace
}  // namespace pmud

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const pmud::Result<> outcome = pmud::Run({argv + 1, argv + argc});
  if (!outcome.ok()) fmt::print(stderr, "floor: {}\n", outcome.error().message);
  return outcome.ok() ? 0 : 1;
}
