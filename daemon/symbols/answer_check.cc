#include "daemon/symbols/answer_check.h"

#include <set>
#include <string>
#include <string_view>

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

}  // namespace

// An answer of the wrong kind becomes an empty one of the right kind.
Result<> ValidateAnswer(const sym::Question& question, sym::Answer& answer) {
  if (question.has_bodies()) return ValidateBodies(question.bodies(), *answer.mutable_bodies());
  if (question.has_describe())
    ValidateDescriptions(question.describe(), *answer.mutable_descriptions());
  if (question.has_exports()) ValidateExports(question.exports(), *answer.mutable_exported());
  return Ok{};
}

void ValidateLoaded(sym::Loaded& loaded) {
  CutTo(*loaded.mutable_build_id(), kMaxNameBytes);
  CutTo(*loaded.mutable_wanted_build_id(), kMaxNameBytes);
  CutTo(*loaded.mutable_run_path(), kMaxWhereBytes);
}

}  // namespace pmud
