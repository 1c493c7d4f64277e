// Checks the frames that pmud works out from code against the compiler's unwind tables. Each file's
// code is read as if it had neither those nor symbols, and is compared at every call.
//
// It fails if any frame is wrong, or if fewer than the given percentage are found.
#include <cstdio>
#include <cstdlib>

#include "common/text.h"
#include "symbolizer/frames/stretch_frames.h"
#include "symbolizer/module/module.h"

namespace pmud {
namespace {

struct Counts {
  size_t calls = 0;
  size_t right = 0;
  size_t wrong = 0;
};

// The offset from the CFA at which the rule says that the register is saved.
std::optional<int64_t> SlotOf(const sym::Rule& rule, uint32_t reg) {
  for (const sym::Restore& restore : rule.restores()) {
    const bool is_saved = restore.reg() == reg && restore.value_size() == 2 &&
                          restore.value(0).code() == sym::Operation::CODE_CFA;
    if (is_saved) return restore.value(0).operand();
  }
  return std::nullopt;
}

bool Agrees(const FrameShape& shape, const sym::Rule& rule, const CfaRule& cfa) {
  const std::optional<int64_t> saved_fp = SlotOf(rule, kRegisters.fp);
  if (shape.return_address != SlotOf(rule, kRegisters.pc)) return false;
  if (shape.frame_pointer && shape.frame_pointer != saved_fp) return false;
  if (shape.base == cfa.reg) return shape.cfa_offset == cfa.offset;
  // A table may go by the stack pointer though there is a frame pointer, which points at its slot.
  return shape.base == kRegisters.fp && saved_fp == -shape.cfa_offset;
}

void CompareSection(Module& module, Extent section, Counts& counts) {
  const ElfFile& file = module.file();
  CallEndings calls(file);
  StretchFrames frames(file, calls, section, FunctionFrames::Entry::kSupposed);
  for (const Address start : file.FunctionsWithUnwindInfo()) {
    if (!section.Contains(start)) continue;
    const Address end = module.symbols().RangeBetweenStarts(start).value_or(Extent{}).end;
    for (Address at = start; at < end;) {
      const std::optional<Instruction> instruction = DecodeFlow(file.CodeAt(at), at);
      if (!instruction) break;
      at = instruction->end;
      if (instruction->flow != Instruction::Flow::kCall) continue;
      sym::CodePoint point;
      point.set_offset(static_cast<uint64_t>(*file.OffsetOf(at - 1)) + 1);
      const sym::Rule rule = module.RuleAt(point);
      const std::optional<CfaRule> cfa = CfaOf(rule);
      if (!cfa || (cfa->reg != kRegisters.sp && cfa->reg != kRegisters.fp)) continue;

      ++counts.calls;
      const std::optional<FrameShape> shape = frames.ShapeAt(at - 1, /*is_after_call=*/true);
      if (!shape) continue;
      if (Agrees(*shape, rule, *cfa)) {
        ++counts.right;
        continue;
      }
      ++counts.wrong;
      fmt::print("at {:#x} the CFA is r{}+{}, and not r{}+{}\n", instruction->address, cfa->reg,
                 cfa->offset, shape->base, shape->cfa_offset);
    }
  }
}

Result<> Compare(const std::string& path, size_t least_percent) {
  PMUD_ASSIGN(Fd file, OpenRegularFile(path));
  PMUD_ASSIGN(ElfFile elf, ElfFile::Open(std::move(file), path, ElfFile::Purpose::kCode));
  Module module(std::move(elf), path);
  Counts counts;
  for (const Extent section : module.file().CodeSections()) CompareSection(module, section, counts);
  fmt::print("{}: {} calls, {} right, {} wrong\n", path, counts.calls, counts.right, counts.wrong);
  if (counts.wrong > 0) return Fail("some frames are wrong");
  if (counts.calls == 0 || counts.right * 100 < counts.calls * least_percent)
    return Fail("fewer than {}% of the frames were found", least_percent);
  return Ok{};
}

}  // namespace
}  // namespace pmud

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const std::optional<size_t> percent =
      argc == 3 ? pmud::ParseNumber<size_t>(argv[1]) : std::nullopt;
  const pmud::Result<> compared =
      percent ? pmud::Compare(argv[2], *percent) : pmud::Fail("usage: compare_frames PERCENT FILE");
  if (!compared.ok()) fmt::print(stderr, "{}\n", compared.error().message);
  return compared.ok() ? 0 : 1;
}
