// Finds what a misspelt name was meant to be:
//
//   NearMatches near("prase_row");
//   for (std::string_view name : names) near.Consider(name);
//   return Fail("no function \"prase_row\". {}", near.Suggestion("Try pmuclient list."));
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace pmud {

class NearMatches {
 public:
  explicit NearMatches(std::string_view wanted) : wanted_(wanted) {}

  void Consider(std::string_view name);

  // `Did you mean "a" or "b"?`, or `otherwise` if nothing came close.
  std::string Suggestion(std::string_view otherwise) const;

 private:
  std::string wanted_;
  std::set<std::pair<size_t, std::string>> best_;  // by distance
};

}  // namespace pmud
