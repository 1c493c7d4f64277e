#include "daemon/stacks/frame_table.h"

#include <algorithm>

#include "abi/hash.h"

namespace pmud {
namespace {

// A return address points past its call, perhaps into the next line or function. So a frame is
// shown one byte earlier, inside the call.
uint64_t InsideInstruction(uint64_t address, sym::CodePoint::Kind kind) {
  return kind == sym::CodePoint::KIND_RETURN_ADDRESS ? address - 1 : address;
}

}  // namespace

size_t FrameTable::CodeLocationHash::operator()(const CodeLocation& location) const {
  const auto file = reinterpret_cast<uintptr_t>(location.file);
  const auto generated = reinterpret_cast<uintptr_t>(location.generated);
  return pmud_mix(file + generated + location.kind, location.offset);
}

void FrameTable::NoteSite(uint32_t probe, const CodeFile& file, uint64_t offset, Site site) {
  const auto [first, is_new] = sites_.try_emplace({file.id(), offset}, site);
  if (first->second != site) sharing_probes_[probe].site = site;
}

FrameTable::Site FrameTable::SiteAt(const CodeLocation& location) const {
  const Site as_it_is{.offset = location.offset};
  if (location.file == nullptr || location.kind != sym::CodePoint::KIND_PROBE_SITE) return as_it_is;
  const auto site = sites_.find({location.file->id(), location.offset});
  return site == sites_.end() ? as_it_is : site->second;
}

uint32_t FrameTable::OwnFrameOf(uint32_t probe, uint32_t number) {
  const auto found = sharing_probes_.find(probe);
  if (found == sharing_probes_.end() || frames_[number].location.file == nullptr) return number;
  SharingProbe& sharing = found->second;
  const auto [own, is_new] = sharing.own_frames.try_emplace(number, frames_.size());
  if (is_new) frames_.push_back({frames_[number].location, frames_[number].rule, sharing.site});
  return own->second;
}

std::optional<uint32_t> FrameTable::Find(const CodeLocation& location) const {
  const auto found = numbers_.find(location);
  if (found == numbers_.end()) return std::nullopt;
  return found->second;
}

uint32_t FrameTable::Add(const CodeLocation& location, const sym::Rule& rule) {
  const uint32_t number = frames_.size();
  const auto [stored_rule, is_new] = rules_.try_emplace(rule.SerializeAsString(), rule);
  frames_.push_back({location, &stored_rule->second, SiteAt(location)});
  numbers_.emplace(location, number);
  return number;
}

uint32_t FrameTable::AddPythonFrame() {
  const uint32_t number = frames_.size();
  frames_.push_back({.rule = &sym::Rule::default_instance()});
  python_frames_[number] = {};
  return number;
}

Task<> FrameTable::NameNewFrames(SymbolizerClient& symbolizer) {
  std::map<CodeFile*, std::vector<Entry*>> by_file;
  for (; named_count_ < frames_.size(); ++named_count_) {
    Entry& entry = frames_[named_count_];
    if (entry.location.file != nullptr) by_file[entry.location.file].push_back(&entry);
    if (entry.location.generated != nullptr) NameGenerated(entry);
  }
  for (const auto& file_and_entries : by_file)
    co_await NameFramesOfFile(*file_and_entries.first, file_and_entries.second, symbolizer);
}

void FrameTable::NameGenerated(Entry& entry) {
  const JitNames::Function& function = *entry.location.generated;
  const uint64_t address = InsideInstruction(entry.location.offset, entry.location.kind);
  entry.description.set_address(address);
  entry.description.set_offset(address - function.start);
  entry.description.add_locations()->set_function(function.name);
}

Task<> FrameTable::NameFramesOfFile(CodeFile& file, std::span<Entry* const> entries,
                                    SymbolizerClient& symbolizer) {
  // This is few enough for the answer to come well within the timeout.
  constexpr size_t kFramesPerQuestion = 128;
  while (!entries.empty()) {
    const std::span<Entry* const> batch =
        entries.first(std::min(entries.size(), kFramesPerQuestion));
    entries = entries.subspan(batch.size());
    sym::Question question = DescribeQuestion(batch);
    Result<sym::Answer> answer = co_await symbolizer.Ask(file, std::move(question));
    if (!answer.ok()) co_return;
    // A validated answer has no more descriptions than were asked for.
    auto& descriptions = *answer->mutable_descriptions()->mutable_descriptions();
    for (int i = 0; i < descriptions.size(); ++i) batch[i]->description.Swap(&descriptions[i]);
  }
}

sym::Question FrameTable::DescribeQuestion(std::span<Entry* const> entries) {
  sym::Question question;
  for (const Entry* entry : entries) {
    const Site& site = entry->site;
    sym::CodePoint& point = *question.mutable_describe()->add_points();
    point.set_offset(site.offset);
    point.set_is_inside(site.is_inside);
    point.set_view(site.view);
    point.set_kind(entry->location.kind);
  }
  return question;
}

Frame FrameTable::Describe(uint32_t number) const {
  if (const auto python = python_frames_.find(number); python != python_frames_.end())
    return {.locations = {python->second}, .language = pb::LANGUAGE_PYTHON};
  const CodeLocation& location = frames_[number].location;
  const sym::Description& description = frames_[number].description;
  Frame frame{};
  if (location.file != nullptr) {
    frame.module = location.file->path();
    frame.build_id = location.file->notes().build_id;
  } else if (location.path != nullptr) {
    frame.module = *location.path;
  }

  if (!description.has_address()) {
    frame.address = InsideInstruction(frames_[number].site.offset, location.kind);
    frame.is_file_offset = !frame.module.empty();
    return frame;
  }
  frame.address = description.address();
  frame.offset = description.offset();
  frame.knows_start = description.knows_start();
  for (const sym::Location& source : description.locations())
    frame.locations.push_back({source.function(), source.file(), source.line()});
  return frame;
}

}  // namespace pmud
