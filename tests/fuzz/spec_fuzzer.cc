// Resolves a SPEC in $PMUD_FUZZ_PROGRAM. A second line is compiled as a capture, and a third as a
// filter.
#include <cstdlib>

#include "common/os/system_lookup.h"
#include "common/text.h"
#include "symbolizer/specs/resolve.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using pmud::ElfFile;
  static pmud::Module module(
      *ElfFile::Open(*pmud::OpenRegularFile(std::getenv("PMUD_FUZZ_PROGRAM")), "program",
                     ElfFile::Purpose::kCode),
      "program");
  const auto lines = pmud::Split({reinterpret_cast<const char*>(data), size}, '\n');
  if (lines.empty()) return 0;
  const std::string spec(lines[0]);
  pmud::sym::Match match;
  match.set_where(spec.substr(pmud::SeparatorOf(spec) + 1));
  (void)ListSites(module, match);
  if (lines.size() > 1) match.mutable_wanted()->add_captures(std::string(lines[1]));
  if (lines.size() > 2) match.mutable_wanted()->set_filter(std::string(lines[2]));
  match.mutable_wanted()->set_returns(size % 2 == 0);
  (void)ResolveSites(module, match);
  return 0;
}
