#include "daemon/stacks/runtime_checks.h"

#include "common/clock.h"

namespace pmud {
namespace {

// A build or a test run starts many processes that all lack the same flag.
constexpr size_t kMaxNoticesOfOneKind = 3;
constexpr size_t kMaxRememberedProcesses = 4096;

}  // namespace

uint64_t RuntimeChecks::StartOf(Moment moment) const {
  const Runtime* runtime = RuntimeAt(moment);
  return runtime == nullptr ? 0 : runtime->started_ns;
}

bool RuntimeChecks::IsDue(Lack lack, pid_t pid) const {
  const auto told = told_of_.find(lack);
  if (told == told_of_.end()) return true;
  return told->second.size() < kMaxNoticesOfOneKind && !told->second.contains(pid);
}

void RuntimeChecks::Say(Lack lack, pid_t pid, std::string notice) {
  if (!IsDue(lack, pid)) return;
  told_of_[lack].insert(pid);
  notices_.push_back(std::move(notice));
}

// V8 marks an interpreted function with ~, and lists its bytecode, which is not executable. With
// the flag it also lists a copy of the interpreter's entry for each.
bool RuntimeChecks::HasCodeForInterpretedFunction(Moment moment) const {
  return names_.HasAny(moment.pid, [&](const JitNames::Function& function) {
    const bool is_interpreted = function.name.find(":~") != std::string::npos ||
                                function.name.starts_with("InterpretedFunction:");
    return is_interpreted &&
           mappings_.history().Find(moment.pid, NowNs(), function.start) != nullptr;
  });
}

// The map counts for more than the options, which a program overwrites when it sets process.title.
void RuntimeChecks::NoteV8Frame(Moment moment) {
  if (checked_v8_processes_.size() == kMaxRememberedProcesses) checked_v8_processes_.clear();
  const pid_t pid = moment.pid;
  if (!checked_v8_processes_.insert(pid).second || !IsDue(Lack::kV8Flag, pid)) return;
  const Runtime* found = RuntimeAt(moment);
  const Runtime node = found == nullptr ? Runtime() : *found;

  if (!names_.HasMap(pid) && node.writes_map) {
    Say(Lack::kV8Flag, pid,
        fmt::format("JavaScript frames of process {} have no names, because its perf map cannot be "
                    "read. It must be perf-PID.map in the process's own /tmp.",
                    pid));
  } else if (!names_.HasMap(pid)) {
    Say(Lack::kV8Flag, pid,
        fmt::format("JavaScript frames of process {} have no names, because it writes no perf map. "
                    "Start node with --perf-basic-prof{}.",
                    pid, node.has_native_frames ? "" : " and --interpreted-frames-native-stack"));
  } else if (!node.has_native_frames && !HasCodeForInterpretedFunction(moment)) {
    Say(Lack::kV8Flag, pid,
        fmt::format(
            "JavaScript functions that process {} has not compiled yet are all shown as "
            "InterpreterEntryTrampoline. Start node with --interpreted-frames-native-stack.",
            pid));
  }
}

void RuntimeChecks::NoteUnnamedGeneratedFrame(Moment moment) {
  const pid_t pid = moment.pid;
  const Lack lack = names_.HasMap(pid) ? Lack::kNewerJvmMap : Lack::kJvmMap;
  if (!IsDue(lack, pid)) return;
  const Runtime* jvm = RuntimeAt(moment);
  if (jvm == nullptr || jvm->kind != Runtime::Kind::kJvm) return;
  if (lack == Lack::kNewerJvmMap) {
    Say(lack, pid,
        fmt::format(
            "some Java frames of process {0} have no names, because they were compiled "
            "after its perf map was written. Write it again with: jcmd {0} Compiler.perfmap",
            pid));
    return;
  }
  const std::string_view cause =
      jvm->dumps_map_at_exit ? "-XX:+DumpPerfMapAtExit writes its perf map only after the hits"
                             : "it has written no perf map";
  Say(lack, pid,
      fmt::format("Java frames of process {0} have no names, because {1}. Write one now with: "
                  "jcmd {0} Compiler.perfmap",
                  pid, cause));
}

bool RuntimeChecks::PreservesFramePointer(pid_t pid, const Runtime& jvm) {
  if (jvm.preserves_frame_pointer) return true;
  if (publishes_frame_pointer_.size() == kMaxRememberedProcesses) publishes_frame_pointer_.clear();
  const auto [known, is_new] = publishes_frame_pointer_.try_emplace({pid, jvm.address});
  if (is_new) known->second = PublishesPreservedFramePointer(pid, rights_);
  return known->second;
}

// The interpreter and the stubs always set the frame pointer. Without the flag, a compiled method
// saves it beside its return address, and then either uses it for something else or leaves it as
// it is. In that case it still leads to an outer frame, and following it would skip the callers in
// between.
bool RuntimeChecks::HasOwnFramePointer(Moment moment, StackWalk& walk) const {
  constexpr uint64_t kWordBytes = 8;
  const auto is_code = [&](std::optional<uint64_t> word) {
    return word && mappings_.history().Find(moment.pid, moment.time_ns,
                                            *word & pmud_address_mask()) != nullptr;
  };
  const std::optional<uint64_t> sp = walk.ValueOf(PMUD_REG_SP);
  const std::optional<uint64_t> fp = walk.ValueOf(PMUD_REG_FP);
  if (!sp || !fp || *fp < *sp || *fp % kWordBytes != 0) return false;
  const StackCopy& copy = walk.copy();
  // Here an interpreter's frame has its stack pointer while it calls a method, and otherwise 0.
  const uint64_t last_sp_slot = *fp - 2 * kWordBytes;
  const bool calls_no_method = last_sp_slot >= *sp && copy.LoadWord(last_sp_slot) == 0;
  // Such a frame may have room that it has not filled, with what earlier calls left there.
  for (uint64_t at = calls_no_method ? *fp : *sp; at < *fp; at += kWordBytes) {
    const std::optional<uint64_t> word = copy.LoadWord(at);
    if (!word || (word == fp && is_code(copy.LoadWord(at + kWordBytes)))) return false;
  }
  return is_code(copy.LoadWord(*fp + kWordBytes));
}

bool RuntimeChecks::MayFollowFramePointer(Moment moment, StackWalk& walk) {
  const Runtime* jvm = RuntimeAt(moment);
  if (jvm == nullptr || jvm->kind != Runtime::Kind::kJvm) {
    const std::optional<uint64_t> fp = walk.ValueOf(PMUD_REG_FP);
    return !fp || fp >= walk.ValueOf(PMUD_REG_SP);
  }
  if (PreservesFramePointer(moment.pid, *jvm) || HasOwnFramePointer(moment, walk)) return true;
  if (!IsDue(Lack::kFramePointer, moment.pid)) return false;
  const std::string_view cause =
      jvm->has_known_options ? "it keeps no frame pointers there. Start java with"
                             : "it exited before pmud could see whether it was started with";
  Say(Lack::kFramePointer, moment.pid,
      fmt::format("stacks of process {} are cut in compiled Java code, because {} "
                  "-XX:+PreserveFramePointer.",
                  moment.pid, cause));
  return false;
}

}  // namespace pmud
