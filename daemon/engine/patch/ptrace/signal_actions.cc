#include "daemon/engine/patch/ptrace/signal_actions.h"

#include <csignal>

#include "common/os/process.h"
#include "common/text.h"

namespace pmud {
namespace {

bool IsInMask(pid_t tid, const char* field, int signal) {
  const Result<std::string> mask = ReadStatusField(tid, field);
  const uint64_t signals = mask.ok() ? ParseNumber<uint64_t>(*mask, 16).value_or(0) : 0;
  return (signals >> (signal - 1) & 1) != 0;
}

}  // namespace

bool HasHandlerFor(pid_t tid, int signal) { return IsInMask(tid, "SigCgt", signal); }

bool IgnoresSignal(pid_t tid, int signal) {
  const bool is_ignored_by_default =
      signal == SIGCHLD || signal == SIGWINCH || signal == SIGURG || signal == SIGCONT;
  return is_ignored_by_default ? !HasHandlerFor(tid, signal) : IsInMask(tid, "SigIgn", signal);
}

}  // namespace pmud
