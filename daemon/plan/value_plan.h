// Turns the programs that the symbolizer compiled into the kernel's tables, and decides from them
// how the kernel is to keep values and count hits.
#pragma once

#include <map>
#include <string>

#include "daemon/plan/trace_plan.h"

namespace pmud {

class ValuePlan {
 public:
  explicit ValuePlan(TracePlan& plan) : plan_(plan) {}

  // For the probe that was added last.
  Result<> Add(const pb::Spec& spec, const sym::Site& site);

  // Fails if an expression has a meaning at none of its sites, or nothing has a name to group by.
  Result<> Finish(const pb::TraceRequest& request);

  bool may_fault_at_end() const { return may_fault_at_end_; }

 private:
  struct Expression {
    size_t uses = 0;
    size_t faults = 0;
    std::string first_fault;
    std::vector<std::string> probes;  // the first few with a fault
  };

  pmud_program Store(const sym::Program& program);
  Result<> ReportFaults();
  Result<> PlanGroups();

  TracePlan& plan_;
  std::map<std::string, pmud_program> programs_;  // by their encoding
  std::map<std::string, Expression> expressions_;
  bool may_fault_at_end_ = false;
  bool filters_at_end_ = false;
  bool sends_ = false;
};

}  // namespace pmud
