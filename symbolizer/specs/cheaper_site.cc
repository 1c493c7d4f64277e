#include "symbolizer/specs/cheaper_site.h"

#include <algorithm>

#include "symbolizer/arch/effects.h"
#include "symbolizer/specs/register_history.h"

namespace pmud {
namespace {

// How far from the stack pointer of the entry, or from the thread pointer, an access may be. One
// that faults this near the stack pointer has found the stack full, as the call itself could have.
constexpr int64_t kMaxAccessDistance = 4096;

bool IsLoadedData(const ElfFile& file, Address address, uint64_t bytes) {
  return std::ranges::any_of(file.segments(), [&](const Segment& segment) {
    const uint64_t offset = address - segment.address;
    return !segment.is_code && offset < segment.memory_bytes &&
           bytes <= segment.memory_bytes - offset;
  });
}

// Whether the access touches only memory that every call has, and changes none that a capture or
// another thread could read.
bool IsHarmless(const Effects::Access& access, int64_t stack_growth, const ElfFile& file) {
  using Base = Effects::Access::Base;
  if (access.base == Base::kFile)
    return !access.writes && IsLoadedData(file, access.offset, access.bytes);
  if (access.base == Base::kThread)
    return !access.writes && std::abs(access.offset) < kMaxAccessDistance;
  const int64_t from_entry = access.offset - stack_growth;
  const bool is_in_own_frame = from_entry + access.bytes <= 0;
  return std::abs(from_entry) < kMaxAccessDistance && (is_in_own_frame || !access.writes);
}

// A walk of the stack begins at the site, so the unwind rule there must know how the stack grew.
bool UnwindsAlike(Module& module, const EntrySite& from, const EntrySite& to) {
  std::optional<CfaRule> expected = module.CfaAt(from.address);
  if (expected && expected->reg == kRegisters.sp)
    expected->offset += to.stack_growth - from.stack_growth;
  return module.CfaAt(to.address) == expected;
}

class CheaperSiteSearch {
 public:
  CheaperSiteSearch(Module& module, const sym::Wanted& wanted, Extent function,
                    const EntrySite& entry)
      : module_(module),
        wanted_(wanted),
        function_(function),
        site_(entry),
        history_(entry.address) {}

  // Passes instructions until it is at an emulated one. Returns false if it cannot get to any.
  bool Run() {
    // What comes before the site is left out of a call's duration and counts.
    const uint64_t most_bytes =
        wanted_.returns() ? SitePlanner::kMaxMoveBytes : SitePlanner::kMaxDistanceBytes;
    while (function_.Contains(site_.address) && site_.address - function_.start <= most_bytes) {
      const std::optional<Instruction> instruction =
          Decode(module_.file().CodeAt(site_.address), site_.address);
      if (!instruction || !instruction->hazard.empty()) return false;
      if (module_.site_check().IsRelocated(*instruction)) return false;
      if (instruction->is_emulated) return MayProbe(*instruction);
      if (!PassInstruction()) return false;
    }
    return false;
  }

  const EntrySite& site() const { return site_; }
  const RegisterHistory& history() const { return history_; }

 private:
  bool MayProbe(const Instruction& instruction) const {
    if (instruction.flow == Instruction::Flow::kCall && wanted_.spares_calls()) return false;
    // A uretprobe replaces the word at the top of the stack.
    return !wanted_.uretprobe() || site_.stack_growth == 0;
  }

  bool PassInstruction() {
    const std::optional<Effects> effects =
        EffectsOf(module_.file().CodeAt(site_.address), site_.address);
    if (!effects) return false;
    // Any access may miss the cache or bring in a page, and that time belongs to the call.
    if (wanted_.returns() && !effects->accesses.empty()) return false;
    for (const Effects::Access& access : effects->accesses) {
      if (!IsHarmless(access, site_.stack_growth, module_.file())) return false;
    }
    const int64_t stack_growth = site_.stack_growth + effects->stack_growth;
    if (stack_growth < 0 || stack_growth > INT32_MAX) return false;

    history_.Run(*effects);
    site_.address = effects->end;
    site_.stack_growth = static_cast<int32_t>(stack_growth);
    return true;
  }

  Module& module_;
  const sym::Wanted& wanted_;
  const Extent function_;
  EntrySite site_;
  RegisterHistory history_;
};

}  // namespace

EntrySite MoveToCheaperSite(Module& module, const sym::Wanted& wanted, const SpecMatch& match,
                            const EntrySite& entry, sym::Site& site) {
  // A patch runs the program at the entry itself. Go has other rules for its registers.
  if (match.kind != SpecMatch::Kind::kFunction || wanted.may_be_patched() ||
      module.planner().IsGoCode(match.address)) {
    return entry;
  }
  CheaperSiteSearch search(module, wanted, match.function, entry);
  if (!search.Run() || search.site().address == entry.address) return entry;
  const EntrySite& cheaper = search.site();

  std::optional<sym::Program> program = search.history().Rewrite(site.program());
  if (!program || !UnwindsAlike(module, entry, cheaper)) return entry;
  if (module.planner().HasSideEntry({entry.address, cheaper.address}, match.function)) return entry;
  if (!module.site_check().CheckInstruction(cheaper.address).ok()) return entry;
  if (site.has_program()) *site.mutable_program() = *std::move(program);
  return cheaper;
}

}  // namespace pmud
