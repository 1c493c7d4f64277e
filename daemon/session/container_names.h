// Says in which container a hit was, from the id of its cgroup.
//
// Finding out may mean asking a container runtime, which is slow. So a hit in a new cgroup waits in
// the batch, as one with a new frame does, and all such cgroups are then named at once:
//
//   if (!names.Knows(cgroup)) names.Want(cgroup);
//   ...
//   co_await names.NameWanted(workers);
//   const ContainerName* name = names.Of(cgroup);
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/async/workers.h"
#include "daemon/plan/trace_plan.h"

namespace pmud {

inline constexpr const char* kUnknownContainer = "(unknown)";

class ContainerNames {
 public:
  explicit ContainerNames(const std::vector<TargetContainer>& targets);

  // Whether there is no more to find out. Cgroup 0 is that of a hit which has none.
  bool Knows(uint32_t cgroup) const {
    return cgroup == last_known_ || cgroup == 0 || LookUp(cgroup);
  }
  void Want(uint32_t cgroup) { wanted_.insert(cgroup); }

  // Returns a notice, the first time that a name is lacking for a reason that the user can mend.
  Task<std::optional<std::string>> NameWanted(Workers& workers);

  // Returns null if the cgroup is in no container. The name lasts as long as this object.
  const ContainerName* Of(uint32_t cgroup) const;

 private:
  bool LookUp(uint32_t cgroup) const;

  // What the client calls the cgroups that it has asked for.
  std::map<uint32_t, ContainerName> given_;
  std::map<uint32_t, ContainerName> names_;
  const ContainerName unknown_{kUnknownContainer};
  std::set<uint32_t> wanted_;
  // Most hits are in the cgroup of the one before.
  mutable uint32_t last_known_ = 0;
  uint64_t next_question_ns_ = 0;
  bool has_told_of_problem_ = false;
};

}  // namespace pmud
