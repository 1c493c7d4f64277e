// Prints the address of every instruction that a trace of all of a file's functions would probe:
// entries, inlined copies, markers and exits.
#include <cstdio>

#include "symbolizer/specs/resolve.h"

namespace pmud {
namespace {

void Print(const Module& module, uint64_t offset) {
  fmt::print("{:x}\n", module.file().AddressOf(FileOffset{offset}).value_or(0));
}

Result<sym::Sites> Resolve(Module& module, sym::Match& match) {
  PMUD_ASSIGN(const sym::Sites sites, ResolveSites(module, match));
  // No resolver is run here, so every variant of an IFUNC is planned.
  for (const uint64_t resolver : sites.resolvers()) (*match.mutable_choices())[resolver] = 0;
  return sites.resolvers().empty() ? sites : ResolveSites(module, match);
}

Result<> PrintSites(const std::string& path) {
  PMUD_ASSIGN(Fd file, OpenRegularFile(path));
  PMUD_ASSIGN(ElfFile elf, ElfFile::Open(std::move(file), path, ElfFile::Purpose::kCode));
  Module module(std::move(elf), path);
  sym::Match match;
  match.set_label(path);
  match.set_where("*");
  PMUD_ASSIGN(const sym::Sites sites, Resolve(module, match));
  for (const sym::Site& site : sites.sites()) Print(module, site.offset());

  // A tail jump may lead to a function that has no name.
  sym::FindBodies question;
  for (const Address start : module.symbols().function_starts()) {
    if (const std::optional<FileOffset> offset = module.file().OffsetOf(start))
      question.add_offsets(static_cast<uint64_t>(*offset));
  }
  const sym::Bodies bodies = module.Bodies(question);
  for (const sym::Body& body : bodies.bodies()) {
    for (const sym::Exit& exit : body.exits()) Print(module, exit.offset());
    if (!body.refusal().empty()) fmt::print(stderr, "{}: {}\n", body.function(), body.refusal());
  }
  return Ok{};
}

}  // namespace
}  // namespace pmud

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const pmud::Result<> printed =
      argc == 2 ? pmud::PrintSites(argv[1]) : pmud::Fail("usage: planned_sites FILE");
  if (!printed.ok()) fmt::print(stderr, "{}\n", printed.error().message);
  return printed.ok() ? 0 : 1;
}
