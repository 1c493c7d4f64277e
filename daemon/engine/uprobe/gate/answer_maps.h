// Makes the maps in which the gate's programs answer, and enters them in the programs' table.
//
// A change to a table of maps takes effect at once, but the system call then waits some
// milliseconds for running programs to end. A target may be stopped meanwhile, so another thread
// does that wait.
#pragma once

#include <future>
#include <list>

#include "daemon/engine/gate.h"

namespace pmud {

// Its destructor blocks.
class AnswerMaps {
 public:
  // Each map counts against the budget for as long as it exists, which a target can prolong.
  AnswerMaps(int table, Budget budget) : table_(table), budget_(std::move(budget)) {}

  Result<std::unique_ptr<AnswerMap>> Add(size_t threads);
  void Remove(uint64_t key);

 private:
  // Forgets the changes that are over, and waits if there are too many others.
  void MakeRoomForChange();

  const int table_;
  const Budget budget_;
  // Each gives an errno, or 0.
  std::list<std::future<int>> changes_;
};

}  // namespace pmud
