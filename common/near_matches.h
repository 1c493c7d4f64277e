// Suggests what a misspelt name was meant to be, for use in an error message:
//
//   NearMatches near("prase_row");
//   for (std::string_view name : names) near.Consider(name);
//   return Fail("no function \"prase_row\". {}", near.Suggestion("Try pmuclient list."));
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace pmud {

class NearMatches {
 public:
  explicit NearMatches(std::string_view wanted) : wanted_(wanted) {}

  void Consider(std::string_view name);

  // Returns the names that came closest, if any came close.
  std::vector<std::string> Nearest() const;

  // Returns `Did you mean "a" or "b"?`, or `otherwise` if no name came close.
  std::string Suggestion(std::string_view otherwise) const;

 private:
  struct Candidate {
    size_t distance = 0;
    std::string name;

    auto operator<=>(const Candidate&) const = default;
  };

  std::string wanted_;
  std::set<Candidate> nearest_;
};

}  // namespace pmud
