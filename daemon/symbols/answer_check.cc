#include "daemon/symbols/answer_check.h"

#include <algorithm>
#include <set>
#include <string>
#include <string_view>

#include "abi/agent.h"
#include "common/limits.h"

namespace pmud {
namespace {

void CutTo(std::string& text, size_t max_bytes) {
  if (text.size() > max_bytes) text = text.substr(0, max_bytes);
}

Result<> ValidateBodies(const sym::FindBodies& asked, sym::Bodies& bodies) {
  // A name may have any number of bodies, since it may be an IFUNC or not exported at all.
  if (asked.names().empty() && bodies.bodies_size() != asked.offsets_size())
    return Fail("the symbolizer's answer is incomplete");
  for (sym::Body& body : *bodies.mutable_bodies()) {
    for (sym::Exit& exit : *body.mutable_exits()) {
      if (!sym::Exit::Kind_IsValid(exit.kind())) exit.set_kind(sym::Exit::KIND_NONE);
    }
  }
  return Ok{};
}

void ValidateDescriptions(const sym::Describe& asked, sym::Descriptions& answered) {
  // A frame has one location for each call that was inlined there.
  constexpr int kMaxLocations = 512;
  auto& descriptions = *answered.mutable_descriptions();
  while (descriptions.size() > asked.points_size()) descriptions.RemoveLast();
  for (sym::Description& description : descriptions) {
    if (description.locations_size() > kMaxLocations) description = sym::Description();
    for (sym::Location& location : *description.mutable_locations()) {
      CutTo(*location.mutable_function(), kMaxNameBytes);
      CutTo(*location.mutable_file(), kMaxNameBytes);
    }
  }
}

void ValidateExports(const sym::Names& asked, sym::Names& exported) {
  if (exported.names().empty()) return;
  const std::set<std::string_view> asked_names(asked.names().begin(), asked.names().end());
  sym::Names valid;
  for (const std::string& name : exported.names()) {
    if (asked_names.contains(name)) valid.add_names(name);
  }
  exported = std::move(valid);
}

void ValidateVariables(const sym::NameVariables& asked, sym::Names& variables) {
  if (variables.names_size() != asked.distances_size()) variables.clear_names();
  for (std::string& name : *variables.mutable_names()) CutTo(name, kMaxNameBytes);
}

void ValidateFindings(const sym::Search& asked, sym::Findings& answered) {
  constexpr int kMaxSimilarNames = 3;
  auto& findings = *answered.mutable_findings();
  while (findings.size() > asked.wheres_size()) findings.RemoveLast();
  while (findings.size() < asked.wheres_size()) findings.Add();
  for (sym::Findings::Finding& finding : findings) {
    auto& names = *finding.mutable_similar_names();
    while (names.size() > kMaxSimilarNames) names.RemoveLast();
    for (std::string& name : names) CutTo(name, kMaxNameBytes);
  }
}

void ValidatePython(sym::Python& python) {
  CutTo(*python.mutable_unsupported(), kMaxNameBytes);
  // Its content needs no check, because an engine only reads at the offsets in it.
  if (python.description().size() != sizeof(pmud_python)) python.clear_description();
  // A compiler splits a function into two or three parts.
  constexpr int kMaxLoopParts = 16;
  while (python.loop_size() > kMaxLoopParts) python.mutable_loop()->RemoveLast();
}

Result<> ValidatePythonFrames(const sym::PythonFrames& asked, sym::Descriptions& answered) {
  int count = 0;
  for (const sym::PythonFrames::Code& code : asked.codes()) count += code.instructions_size();
  const Error incomplete = Fail("the symbolizer's answer is incomplete");
  if (answered.descriptions_size() != count) return incomplete;
  for (sym::Description& description : *answered.mutable_descriptions()) {
    if (description.locations_size() != 1) return incomplete;
    CutTo(*description.mutable_locations(0)->mutable_function(), kMaxNameBytes);
    CutTo(*description.mutable_locations(0)->mutable_file(), kMaxNameBytes);
  }
  return Ok{};
}

bool IsValidWindow(const sym::Window& window) {
  const size_t jump_bytes = window.jump().size();
  const bool is_jump =
      jump_bytes == 0 || jump_bytes == PMUD_SHORT_JUMP_BYTES || jump_bytes == PMUD_JUMP_BYTES;
  const size_t bytes = window.original().size();
  return is_jump && jump_bytes <= bytes && bytes <= UINT8_MAX && window.stage() <= UINT8_MAX &&
         window.instructions_size() == window.copies_size() &&
         window.instructions_size() == window.after_hooks_size();
}

Result<> ValidatePatches(const sym::PlanPatches& asked, sym::Patches& patches) {
  const Error invalid = Fail("the symbolizer's patches are not valid");
  for (auto& [hook, reason] : *patches.mutable_refusals()) {
    if (hook >= static_cast<uint32_t>(asked.hooks_size()) || reason.empty()) return invalid;
    CutTo(reason, kMaxNameBytes);
  }
  if (!patches.refusals().empty()) return Ok{};
  if (patches.hook_addresses_size() != asked.hooks_size()) return invalid;
  if (patches.hook_clusters_size() != asked.hooks_size()) return invalid;
  if (patches.windows().empty() != asked.hooks().empty()) return invalid;
  if (!std::ranges::all_of(patches.windows(), IsValidWindow)) return invalid;
  for (const size_t place : patches.file_references()) {
    if (place + sizeof(uint32_t) > patches.stubs().size()) return invalid;
  }
  return Ok{};
}

}  // namespace

// An answer of the wrong kind becomes an empty one of the right kind.
Result<> ValidateAnswer(const sym::Question& question, sym::Answer& answer) {
  if (question.has_bodies()) return ValidateBodies(question.bodies(), *answer.mutable_bodies());
  if (question.has_patches()) return ValidatePatches(question.patches(), *answer.mutable_patches());
  if (question.has_python_frames())
    return ValidatePythonFrames(question.python_frames(), *answer.mutable_python_frames());
  if (question.has_python()) ValidatePython(*answer.mutable_python());
  if (question.has_pointed_to() &&
      static_cast<size_t>(answer.pointed_to().instructions_size()) > question.pointed_to())
    answer.clear_pointed_to();
  if (question.has_describe())
    ValidateDescriptions(question.describe(), *answer.mutable_descriptions());
  if (question.has_variables())
    ValidateVariables(question.variables(), *answer.mutable_variables());
  if (question.has_search()) ValidateFindings(question.search(), *answer.mutable_findings());
  if (question.has_exports()) ValidateExports(question.exports(), *answer.mutable_exported());
  return Ok{};
}

void ValidateLoaded(sym::Loaded& loaded) {
  CutTo(*loaded.mutable_build_id(), kMaxNameBytes);
  CutTo(*loaded.mutable_wanted_build_id(), kMaxNameBytes);
  CutTo(*loaded.mutable_run_path(), kMaxWhereBytes);
}

}  // namespace pmud
