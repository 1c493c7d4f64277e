// calls CASE [N]: the many ways in which a call can end. Each case prints what it computed.
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "program.h"

extern "C" {

long in_library(long n);
long branches_away(long n);
long loops_back(long n);
long has_data_inside(long n);

REAL long thrower(long n) {
  if (n % 2 == 1) throw std::runtime_error("odd");
  return n;
}

REAL long catcher(long n) {
  try {
    return thrower(n) + 100;
  } catch (const std::runtime_error&) {
    return -1;
  }
}

// `step` keeps the compiler from making a loop of it.
REAL long descend(long n) {
  volatile long step = 1;
  return n == 0 ? 0 : descend(n - 1) + step;
}

REAL long target(long n) { return n * 2; }
REAL long other_target(long n) { return n * 3; }
REAL long jumps(long n) { return target(n + 1); }
REAL long jumps_by_plt(long n) { return in_library(n + 1); }
REAL long jumps_by_pointer(long n, long (*to)(long)) { return to(n + 1); }

REAL long is_odd(long n);
REAL long is_even(long n) { return n == 0 ? 1 : is_odd(n - 1); }
REAL long is_odd(long n) { return n == 0 ? 0 : is_even(n - 1); }

REAL long switches(long n, long x) {
  switch (n) {
    case 0:
      return x + 10;
    case 1:
      return x * 7;
    case 2:
      return x ^ 21;
    case 3:
      return target(x);
    case 4:
      return x - 5;
    case 5:
      return x << 3;
    default:
      return 0;
  }
}

static std::jmp_buf landing;

REAL long leaps(long n) {
  volatile long step = 1;
  if (n < 0) return 0;
  if (n == 0) std::longjmp(landing, 1);
  return leaps(n - 1) + step;
}

REAL long lands(long n) { return setjmp(landing) == 0 ? leaps(n) : 77; }

static ucontext_t fiber_context;
static ucontext_t thread_context;

REAL long yields(long n) {
  swapcontext(&fiber_context, &thread_context);
  return n + 1;
}

REAL void quits(long status) { exit(static_cast<int>(status)); }

REAL long naps(long ms, const char* /*label*/) {
  if (ms > 0) usleep(ms * 1000);
  return ms;
}

REAL long waits() {
  std::puts("waiting");
  (void)std::fflush(stdout);
  const long got = std::getchar();
  KEEP_FRAME();
  return got;
}

// Returns the thread's own count of its context switches.
REAL long touches(long pages, char* memory, const cpu_set_t* cpus) {
  rusage before{};
  rusage after{};
  getrusage(RUSAGE_THREAD, &before);
  for (long i = 0; i < pages; ++i) {
    if (i == pages / 2) sched_setaffinity(0, sizeof *cpus, cpus);
    static_cast<volatile char*>(memory)[i * 4096] = 1;
  }
  usleep(200);
  getrusage(RUSAGE_THREAD, &after);
  return (after.ru_minflt - before.ru_minflt) * 1000 + after.ru_nvcsw + after.ru_nivcsw -
         before.ru_nvcsw - before.ru_nivcsw;
}

}  // extern "C"

namespace {

long fiber_result = 0;

void Fiber() { fiber_result = yields(41); }

// The fiber's stack is above the frames of the thread that starts it.
long MoveAFiber() {
  std::array<char, 65536> stack{};
  getcontext(&fiber_context);
  fiber_context.uc_stack = {stack.data(), 0, stack.size()};
  fiber_context.uc_link = &thread_context;
  makecontext(&fiber_context, Fiber, 0);
  std::thread([] { swapcontext(&thread_context, &fiber_context); }).join();
  swapcontext(&thread_context, &fiber_context);
  return fiber_result;
}

void TouchPages(long k) {
  constexpr long kRounds = 11;
  const long bytes = 100 * k * 4096;
  auto* memory = static_cast<char*>(
      mmap(nullptr, bytes * kRounds, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  for (long round = 0; round < kRounds; ++round) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET((k + round) % sysconf(_SC_NPROCESSORS_ONLN), &cpus);
    // The first call faults in the code and the stack.
    touches(round == 0 ? 2 : 100 * k, memory + round * bytes, &cpus);
  }
}

long Run(const std::string& name, long n) {
  long sum = 0;
  if (name == "catch") {
    for (long i = 0; i < n; ++i) sum += catcher(i);
  } else if (name == "descend") {
    sum = descend(n);
  } else if (name == "jump") {
    for (long i = 0; i < n; ++i)
      sum += jumps(i) + target(100) + jumps_by_plt(i) + branches_away(i) + switches(i, 1);
  } else if (name == "assembly") {
    sum = loops_back(n) + has_data_inside(n);
  } else if (name == "pointer") {
    std::puts("ready");
    for (; std::fflush(stdout) == 0 && std::getchar() != EOF; std::puts("called"))
      sum += jumps_by_pointer(sum, other_target);
  } else if (name == "parity") {
    sum = is_even(n);
  } else if (name == "leap") {
    sum = lands(n) + lands(n);
  } else if (name == "fiber") {
    sum = MoveAFiber();
  } else if (name == "quit") {
    quits(0);
  } else if (name == "nap") {
    for (long i = 0; i < n; ++i) sum += naps(0, "quick");
    sum += naps(400, "slow") + naps(600, "slowest");
  } else if (name == "wait") {
    sum = catcher(1) + waits();
  } else if (name == "touch") {
    std::vector<std::thread> threads;
    for (long k = 1; k <= 4; ++k) threads.emplace_back(TouchPages, k);
    for (std::thread& thread : threads) thread.join();
  }
  return sum;
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  // So that each new page is a fault.
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  const std::string name = argc > 1 ? argv[1] : "";
  const long n = number_argument(argc, argv, 2, 4);
  if (name != "throw") return std::printf("result %ld\n", Run(name, n)) < 0;
  try {
    thrower(1);
  } catch (const std::runtime_error&) {
    std::puts("caught");
  }
  return 0;
}
