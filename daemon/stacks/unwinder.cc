#include "daemon/stacks/unwinder.h"

namespace pmud {
namespace {

// Memory that a program filled with code itself, including the kinds that the kernel backs with a
// file of its own.
bool IsGenerated(const Mapping& mapping) {
  const std::string& path = mapping.path;
  return path.empty() || path == "//anon" || path == "[heap]" || path.starts_with("[anon") ||
         path == "/dev/zero";
}

}  // namespace

Task<> Unwinder::Expect(std::shared_ptr<CodeFile> file, bool with_debug_info) {
  files_.Offer(file);
  sym::Question question;
  question.mutable_prepare()->set_debug_info(with_debug_info);
  // A failure will show, and be reported, if a stack does pass through the file.
  (void)co_await symbolizer_.Ask(*file, std::move(question));
}

Task<pb::StackEnd> Unwinder::Walk(pid_t pid, uint64_t time_ns, const StackCopy& copy,
                                  std::vector<uint32_t>& numbers) {
  mappings_->Update();
  StackWalk walk(copy);
  std::optional<Region> region = Region();
  for (uint32_t depth = 1;; ++depth) {
    // A return address may lie just past the end of its caller's mapping.
    const uint64_t inside =
        walk.pc() - (walk.pc_kind() == sym::CodePoint::KIND_RETURN_ADDRESS ? 1 : 0);
    if (inside < region->start || inside >= region->end) region = FindRegion(pid, time_ns, inside);
    if (!region) co_return pb::STACK_END_BAD_ADDRESS;
    CodeLocation location = region->start_location;
    location.offset += walk.pc() - region->start;
    location.kind = walk.pc_kind();
    if (location.pid != 0) {
      if (!jit_names_.IsReadUpTo(pid, time_ns)) co_await jit_names_.Update(pid);
      location.generated = jit_names_.Find(pid, time_ns, inside);
    }

    std::optional<uint32_t> number = frames_.Find(location);
    if (!number && frames_.full()) co_return pb::STACK_END_TOO_MANY_FRAMES;
    if (!number) number = co_await Learn(location);
    numbers.push_back(*number);
    const std::optional<pb::StackEnd> end = walk.Step(frames_.RuleOf(*number), depth == max_stack_);
    // A return address of 0 above generated code proves nothing.
    if (end == pb::STACK_END_COMPLETE && location.file == nullptr) co_return pb::STACK_END_NO_RULE;
    if (end) co_return *end;
  }
}

std::optional<Unwinder::Region> Unwinder::FindRegion(pid_t pid, uint64_t time_ns,
                                                     uint64_t address) {
  const Mapping* mapping = mappings_->history().Find(pid, time_ns, address);
  if (mapping == nullptr) return std::nullopt;
  if (IsGenerated(*mapping))
    return Region{mapping->start, mapping->end, {.offset = mapping->start, .pid = pid}};

  CodeLocation location{.file = files_.Find(pid, time_ns, *mapping),
                        .offset = mapping->inode == 0 ? 0 : mapping->file_offset};
  if (location.file != nullptr && std::exchange(location.file->notes().was_touched, false))
    TeachAgain(*location.file);
  if (location.file == nullptr) location.path = frames_.KeepPath(mapping->path);
  if (location.file == nullptr && mapping->inode != 0) {
    NoteUnreadable(mapping->path, symbolizer_.rights().is_confined()
                                      ? "it was changed or removed, or you may not read it"
                                      : "it was changed or removed before it could be read");
  }
  return Region{mapping->start, mapping->end, location};
}

Task<uint32_t> Unwinder::Learn(CodeLocation location) {
  if (location.file == nullptr) {
    co_return frames_.Add(location, location.path == nullptr ? FramePointerRule() : sym::Rule());
  }
  sym::Question question;
  question.mutable_rule()->set_offset(location.offset);
  question.mutable_rule()->set_kind(location.kind);
  const Result<sym::Answer> answer = co_await symbolizer_.Ask(*location.file, std::move(question));
  if (!answer.ok()) NoteUnreadable(location.file->path(), answer.error().message);
  const uint32_t number = frames_.Add(location, answer.ok() ? answer->rule() : sym::Rule());
  if (pupil_ != nullptr) Teach(location, number);
  co_return number;
}

void Unwinder::Teach(const CodeLocation& location, uint32_t number) {
  std::optional<pmud_rule> rule = ToKernelRule(frames_.RuleOf(number));
  if (!rule) return;
  std::optional<uint64_t>& stamp = location.file->notes().kernel_stamp;
  if (!stamp) {
    const Result<uint64_t> found = pupil_->VersionOf(location.file->fd());
    // After an overwrite the stamp is the new content's, and the rule may be the old one's.
    if (!found.ok() || location.file->WasOverwritten()) return;
    stamp = *found;
  }
  rule->key = pmud_rule_key(*stamp, location.offset, location.kind);
  rule->frame = number;
  pupil_->Teach(*rule);
}

void Unwinder::TeachAgain(CodeFile& file) {
  file.notes().kernel_stamp.reset();
  for (uint32_t number = 0; pupil_ != nullptr && number < frames_.size(); ++number) {
    if (frames_.LocationOf(number).file == &file) Teach(frames_.LocationOf(number), number);
  }
}

void Unwinder::NoteUnreadable(const std::string& path, std::string_view why) {
  constexpr size_t kMaxNotices = 20;
  if (unreadable_.size() == kMaxNotices || !unreadable_.insert(path).second) return;
  notices_.push_back(fmt::format("stacks are cut at {}: {}", path, why));
}

}  // namespace pmud
