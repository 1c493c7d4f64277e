// Calls `leaf` as often as its argument says, from 100,000 different stacks of 25 frames. Now and
// then a call is slow, and for a while all are.
#include <stdlib.h>

#include "../programs/program.h"

static volatile long sink;

REAL void leaf(long rounds) {
  for (long i = 0; i < rounds; i++) sink = i;
}

// These frames come after the branching, so that no two stacks can share them in a tree.
REAL void descend(int depth, long rounds) {
  if (depth == 0) {
    leaf(rounds);
  } else {
    descend(depth - 1, rounds);
  }
  KEEP_FRAME();
}

typedef void Branch(long digits, long rounds);
static Branch* branches[10];

// The digits choose the way, and the leading 1 ends it.
REAL void choose(long digits, long rounds) {
  if (digits == 1) {
    descend(8, rounds);
  } else {
    branches[digits % 10](digits / 10, rounds);
  }
  KEEP_FRAME();
}

#define BRANCH(digit)                                  \
  REAL void branch_##digit(long digits, long rounds) { \
    choose(digits, rounds);                            \
    sink = digit;                                      \
  }
BRANCH(0);
BRANCH(1);
BRANCH(2);
BRANCH(3);
BRANCH(4);
BRANCH(5);
BRANCH(6);
BRANCH(7);
BRANCH(8);
BRANCH(9);

static Branch* branches[10] = {branch_0, branch_1, branch_2, branch_3, branch_4,
                               branch_5, branch_6, branch_7, branch_8, branch_9};

int main(int argc, char** argv) {
  const long calls = number_argument(argc, argv, 1, 1000);
  for (long call = 0; call < calls; call++) {
    long rounds = 100 + random() % 2000;
    if (call > calls / 2 && call < calls / 2 + calls / 20) rounds *= 20;
    if (random() % 5000 == 0) rounds *= 300;
    choose(100000 + call % 100000, rounds);
  }
  return 0;
}
