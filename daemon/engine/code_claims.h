// Says which engine has which instructions, in a session that has both.
//
// A uprobe inside a patch would corrupt it, and so would a patch over a uprobe. An engine also sees
// a call end only at exits that it has itself. Use this only on the Asio thread.
#pragma once

#include <map>
#include <set>
#include <span>

#include "daemon/plan/instrumentation.h"

namespace pmud {

class CodeClaims {
 public:
  // These are offsets in one file.
  struct OfFile {
    std::set<uint64_t> uprobes;
    // The exits that have a patch's hook.
    std::set<uint64_t> hooks;
    // The end of each run of instructions that a patch has displaced, by its start.
    std::map<uint64_t, uint64_t> displaced;

    bool IsDisplaced(uint64_t offset) const;
  };

  // `file` is a descriptor, as in ProbeSite.
  OfFile& operator[](int file) { return files_[file]; }

  bool has_uprobes() const;
  // Returns the plan without the exits and jump targets that are not for uprobes.
  Instrumentation PartForUprobes(Instrumentation plan);
  // Claims the sites for uprobes, unless that would leave a target without some of its exits.
  Result<> AddUprobes(std::span<const ProbeSite> sites, std::span<const JumpTarget> targets);

 private:
  std::map<int, OfFile> files_;
};

}  // namespace pmud
