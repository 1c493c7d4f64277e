// The floor for what --why costs other processes: an empty BPF program on each of the scheduler's
// two tracepoints, until SIGINT.
#include <bpf/bpf.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>

int main() {
  const std::array<bpf_insn, 2> return_zero{
      {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}}};
  const int program = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "empty", "GPL",
                                    return_zero.data(), return_zero.size(), nullptr);
  for (const char* tracepoint : {"sched_switch", "sched_waking"}) {
    if (bpf_raw_tracepoint_open(tracepoint, program) >= 0) continue;
    perror(tracepoint);
    return 1;
  }
  (void)std::signal(SIGINT, [](int /*signal*/) { _exit(0); });
  (void)std::fputs("attached\n", stderr);
  pause();
}
