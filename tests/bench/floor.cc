// Measures the kernel's own price for a uprobe, which the benchmark compares pmud with:
//
//   floor FILE PID SITE...
//
// It attaches an empty BPF program to each SITE in the way that pmud would, and keeps it there
// until stdin closes. A SITE is an offset in the file, with an r before it for a uretprobe.
#include <unistd.h>

#include <cstdio>

#include "common/text.h"
#include "daemon/engine/uprobe/kernel/uprobe_links.h"

namespace pmud {
namespace {

Result<> Run(const std::vector<std::string>& arguments) {
  const auto pid = arguments.size() >= 3 ? ParseNumber<pid_t>(arguments[1]) : std::nullopt;
  if (!pid) return Fail("usage: floor FILE PID SITE...");
  PMUD_ASSIGN(const Fd file, OpenRegularFile(arguments[0]));
  PMUD_ASSIGN(const Fd program, LoadEmptyProgram(HasUprobeMulti()));
  std::vector<UprobeLink> links;
  std::vector<uint64_t> refused;
  for (const std::string& site : std::span(arguments).subspan(2)) {
    const bool is_return = site.starts_with('r');
    const std::optional<uint64_t> offset = ParseNumber<uint64_t>(site.substr(is_return ? 1 : 0));
    if (!offset) return Fail("{} is no SITE", site);
    const Uprobe probe{*offset};
    const UprobeBatch batch{.program = program.get(),
                            .use_multi = HasUprobeMulti(),
                            .file = file.get(),
                            .pid = *pid,
                            .is_return = is_return};
    PMUD_TRY(AttachUprobes(batch, {&probe, 1}, links, refused));
  }
  if (!refused.empty()) return Fail("a probe was refused");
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
