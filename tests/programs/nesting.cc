// Calls that nest in each of the ways that a call tree and --under must get right. The first
// argument chooses one. The names of the functions that tests probe begin with t_.
#include <setjmp.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <string_view>
#include <thread>
#include <vector>

#include "program.h"

static volatile long sink;

extern "C" {

// Its argument is 1 where tests expect a hit to be under their function, and otherwise 0.
REAL long t_leaf(long mark) { return sink = mark; }

// Tests do not probe this one, so it only makes the stack deeper.
REAL void helper(long mark) {
  volatile long written[8] = {};
  sink = written[0] + t_leaf(mark);
}

REAL void t_nap(long ms) {
  usleep(ms * 1000);
  KEEP_FRAME();
}

REAL void t_small() {
  t_leaf(0);
  KEEP_FRAME();
}

REAL void t_large() {
  for (int i = 0; i < 3; ++i) t_leaf(1);
  helper(1);
  t_nap(20);
  usleep(10'000);
  KEEP_FRAME();
}

REAL void t_plain() {
  for (int i = 0; i < 5; ++i) t_small();
  t_large();
  t_large();
  helper(0);
  KEEP_FRAME();
}

REAL void t_recurse(long depth) {
  if (depth > 1) t_recurse(depth - 1);
  t_leaf(1);
  KEEP_FRAME();
}

// Each of these ends with a jump. Both of the first two are called from one site.
REAL long t_last(long mark) { return t_leaf(mark) + 1; }
REAL long t_middle(long mark) { return t_last(mark); }
REAL long t_first(long mark) { return t_middle(mark); }
REAL long t_other(long mark) { return t_middle(mark); }
REAL long t_only_jumps(long mark) { return t_leaf(mark); }

REAL void t_jumps() {
  long (*volatile const functions[])(long) = {t_first, t_other, t_first};
  for (long (*const function)(long) : functions) sink = function(function == t_first ? 1 : 0);
  sink = t_middle(0);
}

static jmp_buf way_back;

REAL void t_fails(bool throws) {
  t_leaf(1);
  if (throws) throw 1;
  longjmp(way_back, 1);
}

REAL void t_passes_on(bool throws) {
  t_fails(throws);
  KEEP_FRAME();
}

REAL void t_catches() {
  for (int i = 0; i < 3; ++i) {
    try {
      t_passes_on(true);
    } catch (int) {
      helper(0);
    }
  }
}

REAL void t_sets_jump() {
  for (volatile int i = 0; i < 3; i = i + 1) {
    if (setjmp(way_back) == 0) t_passes_on(false);
    helper(0);
  }
}

REAL void t_exits() {
  t_leaf(0);
  exit(0);
}

REAL void t_waits() {
  t_leaf(0);
  puts("waiting");
  for (;;) pause();
}

REAL void t_outer(void (*inner)()) {
  t_small();
  inner();
  KEEP_FRAME();
}

// The main thread makes its hits while the other is in the middle of t_holds.
static std::array<int, 2> inside, released;

REAL void t_holds() {
  char byte = 0;
  t_leaf(1);
  sink = write(inside[1], &byte, 1) + read(released[0], &byte, 1);
  t_leaf(1);
  KEEP_FRAME();
}

REAL void t_threads() {
  char byte = 0;
  if (pipe(inside.data()) != 0 || pipe(released.data()) != 0) abort();
  std::thread other(t_holds);
  sink = read(inside[0], &byte, 1);
  for (int i = 0; i < 3; ++i) helper(0);
  sink = write(released[1], &byte, 1);
  other.join();
}

// Two fibers take turns, each in the middle of its own calls.
static ucontext_t scheduler;
static std::array<ucontext_t, 2> fibers;

REAL void t_yields(int fiber) {
  swapcontext(&fibers[fiber], &scheduler);
  KEEP_FRAME();
}

REAL void t_reader() {
  for (int i = 0; i < 3; ++i) {
    t_leaf(1);
    t_yields(0);
  }
}

REAL void t_writer() {
  for (int i = 0; i < 2; ++i) {
    t_small();
    t_yields(1);
  }
}

REAL void t_fibers() {
  std::vector<char> stacks(2 << 16);
  for (size_t i = 0; i < fibers.size(); ++i) {
    getcontext(&fibers[i]);
    // The reader has the lower stack.
    fibers[i].uc_stack = {.ss_sp = &stacks[i << 16], .ss_flags = 0, .ss_size = 1 << 16};
    fibers[i].uc_link = &scheduler;
    makecontext(&fibers[i], i == 0 ? t_reader : t_writer, 0);
  }
  for (const int fiber : {0, 1, 0, 1, 0, 1, 0}) {
    swapcontext(&scheduler, &fibers[fiber]);
    t_leaf(0);
  }
}

REAL void t_many(long count) {
  for (long i = 0; i < count; ++i) t_small();
}

}  // extern "C"

// NOLINTNEXTLINE(bugprone-exception-escape)
int main(int argc, char** argv) {
  (void)setvbuf(stdout, nullptr, _IOLBF, 0);
  const std::string_view job = argc > 1 ? argv[1] : "plain";
  const long number = number_argument(argc, argv, 2, 3);
  if (job == "plain") t_plain();
  if (job == "recurse") t_recurse(number);
  if (job == "jumps") t_jumps();
  if (job == "only-jumps") t_only_jumps(1);
  if (job == "throw") t_catches();
  if (job == "longjmp") t_sets_jump();
  if (job == "exit") t_outer(t_exits);
  if (job == "wait") t_outer(t_waits);
  if (job == "threads") t_threads();
  if (job == "fibers") t_fibers();
  if (job == "many") t_many(number);
  t_leaf(0);
  return 0;
}
