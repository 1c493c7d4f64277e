// interrupted CASE: a function of windows_*.S faults within five bytes of its entry.
//
//   wait    For each line, the handler says so and waits for another. Then it lets the load
//   succeed. throw   The handler throws. die     There is no handler.
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string>

#include "program.h"

extern "C" long loads_first(const void* address);
extern "C" long loads_second(const void* address);

namespace {

constexpr size_t kPageBytes = 4096;
void* page = nullptr;

bool ReadLine() {
  char letter = 0;
  while (letter != '\n') {
    if (read(STDIN_FILENO, &letter, 1) != 1) return false;
  }
  return true;
}

void WaitAndMend(int /*signal*/, siginfo_t* /*details*/, void* /*context*/) {
  std::puts("in the handler");
  ReadLine();
  mprotect(page, kPageBytes, PROT_READ);
}

void ThrowPc(int /*signal*/, siginfo_t* /*details*/, void* context) {
  throw static_cast<long long>(PC_IN(static_cast<ucontext_t*>(context)));
}

void OnFault(void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction action {};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_NODEFER;
  sigaction(SIGSEGV, &action, nullptr);
}

}  // namespace

int main(int argc, char** argv) {
  (void)std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const std::string name = argc > 1 ? argv[1] : "";
  page = mmap(nullptr, kPageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (name == "die") return static_cast<int>(loads_second(page));
  if (name == "throw") {
    OnFault(ThrowPc);
    try {
      loads_first(page);
    } catch (const long long pc) {
      std::printf("caught at byte %lld\n", pc - reinterpret_cast<long long>(loads_first));
    }
    return 0;
  }
  OnFault(WaitAndMend);
  std::puts("ready");
  while (ReadLine()) {
    mprotect(page, kPageBytes, PROT_NONE);
    std::printf("result %ld\n", loads_second(page));
  }
  return 0;
}
