#include "symbolizer/patches/patch_planner.h"

namespace pmud {
namespace {

class RefusingPlanner final : public PatchPlanner {
 public:
  sym::Patches Plan(const sym::PlanPatches& question) override {
    sym::Patches patches;
    for (int hook = 0; hook < question.hooks_size(); ++hook)
      (*patches.mutable_refusals())[hook] = "pmud patches only x86-64 code";
    return patches;
  }

  sym::Offsets PointedTo(size_t /*limit*/) override { return {}; }
};

}  // namespace

std::unique_ptr<PatchPlanner> MakePatchPlanner(const ElfFile& /*file*/,
                                               const SymbolTable& /*table*/,
                                               Relocations& /*relocations*/) {
  return std::make_unique<RefusingPlanner>();
}

}  // namespace pmud
