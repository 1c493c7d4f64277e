// A selector of pods by their labels, written as for kubectl -l:
//
//   PMUD_ASSIGN(const auto selector, LabelSelector::Parse("app=web,tier notin (test, canary)"));
//   if (selector.Matches(labels)) ...
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/result.h"

namespace pmud {

class LabelSelector {
 public:
  static Result<LabelSelector> Parse(std::string_view text);

  bool Matches(const std::map<std::string, std::string>& labels) const;

 private:
  struct Requirement {
    std::string key;
    // If there are none, any value will do.
    std::set<std::string> values;
    bool is_negated = false;
  };

  static Result<Requirement> ParseRequirement(std::string_view text);

  std::vector<Requirement> requirements_;
};

}  // namespace pmud
