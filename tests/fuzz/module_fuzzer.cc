// Asks of a program's bytes all that the daemon asks of its symbolizer.
#include <sys/mman.h>
#include <unistd.h>

#include "symbolizer/python/python_file.h"
#include "symbolizer/python/python_loop.h"
#include "symbolizer/specs/resolve.h"

namespace pmud {
namespace {

constexpr int kSitesToFollow = 24;

void Follow(Module& module, const sym::Site& site) {
  sym::CodePoint point;
  point.set_offset(site.offset());
  point.set_kind(sym::CodePoint::KIND_PROBE_SITE);
  point.set_view(site.view());
  module.RuleAt(point);
  const sym::Description description = module.Describe(point);

  sym::FindBodies bodies;
  bodies.add_offsets(site.offset() - site.moved_by());
  module.Bodies(bodies);

  if (description.locations().empty()) return;
  const sym::Location& at = description.locations(0);
  sym::Match line;
  line.set_where(fmt::format("{}:{}", at.file(), at.line()));
  line.mutable_wanted()->set_all_args(true);
  (void)ResolveSites(module, line);
}

void Ask(Module& module) {
  module.Status();
  sym::Python python = FindPython(module.file());
  if (!python.description().empty()) FindPythonLoop(module.file(), module.symbols(), python);
  for (const char* where : {"*", "usdt:*"}) {
    sym::Match match;
    match.set_where(where);
    match.mutable_wanted()->set_explains(true);
    (void)ListSites(module, match);
    match.mutable_wanted()->set_all_args(true);
    for (const bool returns : {false, true}) {
      match.mutable_wanted()->set_returns(returns);
      const Result<sym::Sites> found = ResolveSites(module, match);
      if (!found.ok() || returns) continue;
      for (int i = 0; i < std::min(found->sites_size(), kSitesToFollow); ++i) {
        Follow(module, found->sites(i));
      }
    }
  }
}

}  // namespace
}  // namespace pmud

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using pmud::ElfFile;
  pmud::Fd file(memfd_create("input", MFD_CLOEXEC));
  if (write(file.get(), data, size) != static_cast<ssize_t>(size)) abort();
  pmud::Result<ElfFile> elf = ElfFile::Open(std::move(file), "input", ElfFile::Purpose::kCode);
  if (!elf.ok()) return 0;
  pmud::Module module(std::move(*elf), "input");
  pmud::Ask(module);
  return 0;
}
