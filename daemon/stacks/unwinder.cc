#include "daemon/stacks/unwinder.h"

#include "common/clock.h"

namespace pmud {
namespace {

// Whether this is memory that a program filled with code itself. That includes the kinds that the
// kernel backs with a file of its own.
bool IsGenerated(const Mapping& mapping) {
  const std::string& path = mapping.path;
  return path.empty() || path == "//anon" || path == "[heap]" || path.starts_with("[anon") ||
         path == "/dev/zero";
}

// A return address may lie just past the end of its caller's mapping, so the byte before it is
// used.
uint64_t AddressInsideFunction(const StackWalk& walk) {
  const bool is_return_address = walk.pc_kind() == sym::CodePoint::KIND_RETURN_ADDRESS;
  return is_return_address ? walk.pc() - 1 : walk.pc();
}

}  // namespace

Task<> Unwinder::Preload(std::shared_ptr<CodeFile> file, bool with_debug_info) {
  CodeFile* kept = files_.Offer(file);
  sym::Question question;
  question.mutable_prepare()->set_debug_info(with_debug_info);
  // A failure will happen again, and be reported, if a stack does pass through the file.
  (void)co_await symbolizer_.Ask(*file, std::move(question));
  if (takes_python_ && kept != nullptr) co_await python_files_.LookAt(*kept, symbolizer_);
}

Task<> Unwinder::LookForNewPythons() {
  const std::vector<MappingTracker::NewMapping> mappings = mappings_->TakePythonMappings();
  if (!takes_python_) co_return;
  for (const MappingTracker::NewMapping& mapped : mappings) {
    CodeFile* file = files_.Find(mapped.pid, NowNs(), mapped.mapping);
    if (file == nullptr) continue;
    UploadAgainIfTouched(*file);
    co_await python_files_.LookAt(*file, symbolizer_);
  }
}

Task<pb::StackEnd> Unwinder::Walk(pid_t pid, uint64_t time_ns, const StackCopy& copy,
                                  std::vector<uint32_t>& numbers, WalkOptions options) {
  mappings_->Update();
  StackWalk walk(copy, options.is_at_probe ? sym::CodePoint::KIND_PROBE_SITE
                                           : sym::CodePoint::KIND_INTERRUPTED);
  const RuntimeChecks::Moment moment{pid, time_ns};
  std::optional<Region> region;
  for (uint32_t depth = 1;; ++depth) {
    const uint64_t address = AddressInsideFunction(walk);
    if (!region || !region->Contains(address)) region = FindRegion(pid, time_ns, address);
    if (!region) co_return pb::STACK_END_BAD_ADDRESS;

    CodeLocation location = region->start_location;
    location.offset += walk.pc() - region->start;
    location.kind = walk.pc_kind();
    const bool is_generated = location.pid != 0;
    if (is_generated) {
      if (!jit_names_.IsReadUpTo(pid, time_ns))
        co_await jit_names_.Update(pid, runtime_checks_.StartOf(moment));
      location.generated = jit_names_.Find(pid, time_ns, address);
      if (location.generated == nullptr) runtime_checks_.NoteUnnamedGeneratedFrame(moment);
    }

    std::optional<uint32_t> number = frames_.Find(location);
    if (!number) {
      if (frames_.full()) co_return pb::STACK_END_TOO_MANY_FRAMES;
      number = co_await AddFrame(location);
      // An engine has no use for the rule of each instruction at which a thread was sampled.
      if (location.file != nullptr && (options.is_at_probe || depth > 1)) UploadRule(*number);
    }
    const bool is_v8_builtin = frames_.RuleOf(*number).is_v8_builtin();
    if (is_v8_builtin) {
      if (!jit_names_.IsReadUpTo(pid, time_ns))
        co_await jit_names_.Update(pid, runtime_checks_.StartOf(moment));
      runtime_checks_.NoteV8Frame(moment);
      number = FrameOfV8Builtin(moment, walk, *number);
    }
    numbers.push_back(*number);
    if (options.starts != nullptr)
      options.starts->push_back(walk.sp() - copy.registers()[PMUD_REG_SP]);

    const bool is_last = depth == options.max_stack;
    const bool needs_frame_pointer = (is_generated || is_v8_builtin) && !is_last;
    if (needs_frame_pointer && !runtime_checks_.MayFollowFramePointer(moment, walk))
      co_return pb::STACK_END_NO_RULE;
    const std::optional<pb::StackEnd> end = walk.Step(frames_.RuleOf(*number), is_last);
    // Above generated code, a return address of 0 does not prove that the stack is complete.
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

  // The vDSO, for one, is mapped from no file.
  const bool is_from_file = mapping->inode != 0;
  CodeLocation location{.file = files_.Find(pid, time_ns, *mapping),
                        .offset = is_from_file ? mapping->file_offset : 0};
  if (location.file == nullptr) {
    location.path = frames_.KeepPath(mapping->path);
    const char* why = symbolizer_.rights().is_confined()
                          ? "it was changed or removed, or you may not read it"
                          : "it was changed or removed before it could be read";
    if (is_from_file) NoteUnreadable(mapping->path, why);
  } else {
    UploadAgainIfTouched(*location.file);
  }
  return Region{mapping->start, mapping->end, location};
}

// Enters a location that no stack has passed through before, with its rule. Returns its number.
Task<uint32_t> Unwinder::AddFrame(CodeLocation location) {
  if (location.file == nullptr) {
    const bool is_generated = location.path == nullptr;
    co_return frames_.Add(location, is_generated ? FramePointerRule() : sym::Rule());
  }
  if (takes_python_) {
    co_await python_files_.LookAt(*location.file, symbolizer_);
    python_files_.NoteUse(*location.file);
  }
  sym::Question question;
  question.mutable_rule()->set_offset(location.offset);
  question.mutable_rule()->set_kind(location.kind);
  const Result<sym::Answer> answer = co_await symbolizer_.Ask(*location.file, std::move(question));
  if (!answer.ok()) NoteUnreadable(location.file->path(), answer.error().message);
  co_return frames_.Add(location, answer.ok() ? answer->rule() : sym::Rule());
}

// Where the file has no name for a built-in function, this shows it as generated code, with the
// name from this process's perf map.
uint32_t Unwinder::FrameOfV8Builtin(RuntimeChecks::Moment moment, const StackWalk& walk,
                                    uint32_t number) {
  if (!frames_.RuleOf(number).is_unnamed_builtin()) return number;
  // V8 also makes frames that return to the very start of a built-in, and not to after a call.
  const JitNames::Function* function = jit_names_.Find(moment.pid, moment.time_ns, walk.pc());
  const bool is_at_start = function != nullptr && function->start == walk.pc();
  if (!is_at_start)
    function = jit_names_.Find(moment.pid, moment.time_ns, AddressInsideFunction(walk));
  if (function == nullptr) return number;
  const CodeLocation named{.offset = walk.pc(),
                           .kind = is_at_start ? sym::CodePoint::KIND_INTERRUPTED : walk.pc_kind(),
                           .pid = moment.pid,
                           .generated = function};
  if (const std::optional<uint32_t> known = frames_.Find(named)) return *known;
  if (frames_.full()) return number;
  // This one rewrites the frames of its caller, so for a while there are none to be found.
  const bool has_rule = !function->name.starts_with("Builtin:DeoptimizationEntry");
  return frames_.Add(named, has_rule ? FramePointerRule() : sym::Rule());
}

void Unwinder::UploadRule(uint32_t number) {
  // Its name depends on the process, and an engine would give every process the same frame.
  if (frames_.RuleOf(number).is_unnamed_builtin()) return;
  std::optional<pmud_rule> rule = ToKernelRule(frames_.RuleOf(number));
  if (!rule) return;
  rule->frame = number;
  const CodeLocation& location = frames_.LocationOf(number);
  for (Cache& cache : caches_) {
    const std::optional<uint64_t> version = FileVersionIn(cache, *location.file);
    if (!version) continue;
    rule->key = pmud_rule_key(*version, location.offset, location.kind);
    cache.rules->Upload(*rule);
  }
}

std::optional<uint64_t> Unwinder::FileVersionIn(Cache& cache, const CodeFile& file) {
  const auto known = cache.file_versions.find(&file);
  if (known != cache.file_versions.end()) return known->second;
  const Result<uint64_t> version = cache.rules->FileVersion(file.fd());
  // After an overwrite the version is that of the new content, but the rules may be the old one's.
  if (!version.ok() || file.WasOverwritten()) return std::nullopt;
  cache.file_versions[&file] = *version;
  return *version;
}

// A file that was touched has the same content, but engines may know it by a new version.
void Unwinder::UploadAgainIfTouched(CodeFile& file) {
  if (!std::exchange(file.notes().was_touched, false)) return;
  python_files_.UploadAgain(file);
  for (Cache& cache : caches_) cache.file_versions.erase(&file);
  for (uint32_t number = 0; number < frames_.size(); ++number) {
    if (frames_.LocationOf(number).file == &file) UploadRule(number);
  }
}

void Unwinder::NoteUnreadable(const std::string& path, std::string_view why) {
  constexpr size_t kMaxNotices = 20;
  // A sample of --why can land in the code that --fast has put into the target.
  if (path.starts_with("/memfd:pmud-gate")) return;
  if (unreadable_paths_.size() == kMaxNotices || unreadable_paths_.contains(path)) return;
  unreadable_paths_.insert(path);
  notices_.push_back(fmt::format("stacks are cut at {}: {}", path, why));
}

}  // namespace pmud
