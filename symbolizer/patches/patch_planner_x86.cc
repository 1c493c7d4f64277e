#include "symbolizer/patches/patch_planner.h"
#include "symbolizer/patches/pointed_to.h"
#include "symbolizer/patches/stub_writer.h"
#include "symbolizer/patches/window_planner.h"

namespace pmud {
namespace {

class X86Planner final : public PatchPlanner {
 public:
  X86Planner(const ElfFile& file, const SymbolTable& table, Relocations& relocations)
      : file_(file),
        table_(table),
        relocations_(relocations),
        entries_(file, table),
        code_(file, table, relocations, entries_) {}

  sym::Patches Plan(const sym::PlanPatches& question) override {
    sym::Patches patches;
    // Decoding a function finds entries in its other parts too, so all are decoded first.
    for (const uint64_t offset : question.hooks()) {
      patches.add_hook_addresses(AddressAt(offset));
      code_.InstructionAt(AddressAt(offset));
    }
    std::vector<Extent> taken;
    for (const sym::FileRange& range : question.taken())
      taken.push_back({AddressAt(range.offset()), AddressAt(range.offset()) + range.bytes()});
    WindowPlanner planner(code_, question.spares_calls(), taken);

    HooksByAddress hooks;
    for (int hook = 0; hook < question.hooks_size(); ++hook)
      hooks.emplace(planner.PlaceForHook(patches.hook_addresses(hook)), hook);
    for (const auto& [address, hook] : hooks) {
      const Result<> displaced = planner.Displace(address);
      if (!displaced.ok()) (*patches.mutable_refusals())[hook] = displaced.error().message;
    }
    if (patches.refusals().empty()) WriteStubs(file_, code_, planner.windows(), hooks, patches);
    return patches;
  }

  sym::Offsets PointedTo(size_t limit) override {
    std::set<Address> functions;
    for (const Address start : table_.function_starts()) {
      if (entries_.IsTaken(start)) functions.insert(start);
    }
    return FindPointedTo(file_, table_, relocations_, std::move(functions), limit);
  }

 private:
  Address AddressAt(uint64_t offset) const {
    return file_.AddressOf(FileOffset{offset}).value_or(0);
  }

  const ElfFile& file_;
  const SymbolTable& table_;
  Relocations& relocations_;
  SideEntries entries_;
  CodeMap code_;
};

}  // namespace

std::unique_ptr<PatchPlanner> MakePatchPlanner(const ElfFile& file, const SymbolTable& table,
                                               Relocations& relocations) {
  return std::make_unique<X86Planner>(file, table, relocations);
}

}  // namespace pmud
