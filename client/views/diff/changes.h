// Works out what changed between two profiles, for `pmuclient diff`:
//
//   for (const std::string& notice : MakeComparable(before, after)) Say(notice);
//   WriteChangesText(before, after, options, output);
//
// The two may come from different builds, so functions and stacks are paired by name, not by
// address.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/views/profile/profile.h"

namespace pmud {

// Reduces both profiles to the weights that they have in common, in the same order. Returns notices
// about anything that makes the comparison unfair.
std::vector<std::string> MakeComparable(Profile& before, Profile& after);

// How one function, or one stack, differs between the two profiles.
struct Change {
  // One line of the comparison, such as the number of calls or the median duration.
  struct Measure {
    std::string name;
    const Weight* weight = nullptr;  // It is null for the mean, the percentiles and the maximum.
    bool is_time = false;
    // Either is unset if it is unknown, or if there was no call to measure.
    std::optional<uint64_t> before;
    std::optional<uint64_t> after;

    // How far apart the two are, taking an unset one as 0.
    uint64_t Distance() const;
  };

  const pb::Probe* probe = nullptr;
  std::vector<Profile::Label> labels;
  std::vector<std::string_view> stack;  // Innermost first. It is empty for a whole function.
  bool is_cut = false;
  std::vector<Measure> measures;
  // How much the chosen weight changed.
  uint64_t size = 0;
};

// Lists the changes, with the largest first. They point into the profiles.
std::vector<Change> ChangesOf(const Profile& before, const Profile& after, bool by_stack);

// Obeys --top, and says how many changes it leaves out.
void KeepLargestChanges(const ViewOptions& options, std::vector<Change>& changes);

void WriteChangesText(const Profile& before, const Profile& after, const ViewOptions& options,
                      Output& output);
void WriteChangesJson(const Profile& before, const Profile& after, const ViewOptions& options,
                      Output& output);

}  // namespace pmud
