// Adds to a trace's plan what its captures and filters need.
//
// The symbolizer compiles a program for each site. This gathers those into the one table of ops
// that an engine runs, and decides from them how values are to be kept and hits to be grouped. An
// expression may have no meaning at some sites, which is an error only if it has none at any.
//
//   ValuePlan values(plan);
//   PMUD_TRY(values.Add(spec, site));  // after adding each probe
//   PMUD_TRY(values.Finish(request));
#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/plan/trace_plan.h"

namespace pmud {

class ValuePlan {
 public:
  explicit ValuePlan(TracePlan& plan) : plan_(plan) {}

  // `site` is that of the probe that was added to the plan last. `key` is as in sym::Wanted.
  Result<> Add(const pb::Spec& spec, const sym::Site& site, const std::string& key = {});

  // Fails if an expression has a meaning at none of its sites, or if no probe has a value that --by
  // or --sum names.
  Result<> Finish(const pb::TraceRequest& request);

  // Whether any program reads memory at a call's end that may not be resident.
  bool may_fault_at_end() const { return may_fault_at_end_; }

 private:
  // How one of the user's expressions has fared at the sites so far.
  struct ExpressionUse {
    size_t sites = 0;
    size_t failed_sites = 0;
    std::string first_error;
    std::vector<std::string> failed_probes;
  };

  pmud_program Store(const sym::Program& program);
  void CountUses(const pb::Spec& spec, const std::string& key, const sym::Site& site);
  Result<> ReportExpressionErrors();
  Result<> PlanGroups();

  TracePlan& plan_;
  // Many sites have the same program, so each is stored once. The key is its encoding.
  std::map<std::string, pmud_program> programs_;
  std::map<std::string, ExpressionUse> uses_by_source_;
  bool may_fault_at_end_ = false;
  bool filters_at_end_ = false;
  bool sends_value_chunks_ = false;
};

}  // namespace pmud
