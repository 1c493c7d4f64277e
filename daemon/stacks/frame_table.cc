#include "daemon/stacks/frame_table.h"

#include <algorithm>
#include <span>

#include "abi/hash.h"

namespace pmud {
namespace {

// Few enough for an answer well within the time limit.
constexpr size_t kFramesPerQuestion = 128;
constexpr int kMaxLocations = 512;

}  // namespace

size_t FrameTable::CodeLocationHash::operator()(const CodeLocation& location) const {
  return pmud_mix(reinterpret_cast<uintptr_t>(location.file) +
                      reinterpret_cast<uintptr_t>(location.generated) + location.kind,
                  location.offset);
}

void FrameTable::NoteSite(const CodeFile& file, uint64_t offset, Site site) {
  if (site.moved_by > 0 || site.is_inside) sites_.try_emplace({file.id(), offset}, site);
}

std::optional<uint32_t> FrameTable::Find(const CodeLocation& location) const {
  const auto found = numbers_.find(location);
  if (found == numbers_.end()) return std::nullopt;
  return found->second;
}

uint32_t FrameTable::Add(const CodeLocation& location, const sym::Rule& rule) {
  const uint32_t number = frames_.size();
  frames_.push_back({location, &rules_.try_emplace(rule.SerializeAsString(), rule).first->second});
  numbers_.emplace(location, number);
  return number;
}

FrameTable::Site FrameTable::SiteAt(const CodeLocation& location) const {
  if (location.file == nullptr || location.kind != sym::CodePoint::KIND_PROBE_SITE) return {};
  const auto site = sites_.find({location.file->id(), location.offset});
  return site == sites_.end() ? Site() : site->second;
}

void FrameTable::NameGenerated(Entry& entry) {
  const uint64_t address =
      entry.location.offset - (entry.location.kind == sym::CodePoint::KIND_RETURN_ADDRESS ? 1 : 0);
  const JitNames::Function* function = entry.location.generated;
  if (function == nullptr) return;
  entry.description.set_address(address);
  entry.description.set_offset(address - function->start);
  entry.description.add_locations()->set_function(function->name);
}

Task<> FrameTable::NameNewFrames(SymbolizerClient& symbolizer) {
  std::map<CodeFile*, std::vector<Entry*>> by_file;
  for (; named_ < frames_.size(); ++named_) {
    Entry& entry = frames_[named_];
    if (entry.location.file != nullptr) by_file[entry.location.file].push_back(&entry);
    NameGenerated(entry);
  }
  for (const auto& file_and_entries : by_file) {
    for (std::span<Entry* const> rest = file_and_entries.second; !rest.empty();) {
      const std::span<Entry* const> entries = rest.first(std::min(rest.size(), kFramesPerQuestion));
      rest = rest.subspan(entries.size());
      sym::Question question;
      for (const Entry* entry : entries) {
        sym::CodePoint& point = *question.mutable_describe()->add_points();
        const Site site = SiteAt(entry->location);
        point.set_offset(entry->location.offset - site.moved_by);
        point.set_is_inside(site.is_inside);
        point.set_view(site.view);
        point.set_kind(entry->location.kind);
      }
      Result<sym::Answer> answer =
          co_await symbolizer.Ask(*file_and_entries.first, std::move(question));
      if (!answer.ok()) break;
      auto& descriptions = *answer->mutable_descriptions()->mutable_descriptions();
      for (int i = 0; i < descriptions.size() && i < std::ssize(entries); ++i) {
        if (descriptions[i].locations_size() <= kMaxLocations)
          entries[i]->description.Swap(&descriptions[i]);
      }
    }
  }
}

Frame FrameTable::Describe(uint32_t number) const {
  const Entry& entry = frames_[number];
  const CodeLocation& location = entry.location;
  Frame frame{.address = location.offset - SiteAt(location).moved_by};
  if (location.file != nullptr) {
    frame.module = location.file->path();
    frame.build_id = location.file->notes().build_id;
  } else if (location.path != nullptr) {
    frame.module = *location.path;
  }
  frame.is_file_offset = !frame.module.empty() && !entry.description.has_address();
  if (!entry.description.has_address()) {
    if (location.kind == sym::CodePoint::KIND_RETURN_ADDRESS) --frame.address;
    return frame;
  }

  frame.address = entry.description.address();
  frame.offset = entry.description.offset();
  frame.knows_start = entry.description.knows_start();
  for (const sym::Location& source : entry.description.locations()) {
    frame.locations.push_back({std::string_view(source.function()).substr(0, kMaxNameBytes),
                               std::string_view(source.file()).substr(0, kMaxNameBytes),
                               source.line()});
  }
  return frame;
}

}  // namespace pmud
