// What changed between two profiles, for each function and for each stack.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "client/views/profile/profile.h"

namespace pmud {

// Leaves both with the weights that both have, in one order. Returns what the user should know
// before comparing them.
std::vector<std::string> MakeComparable(Profile& before, Profile& after);

struct Change {
  // One number, before and after. It is unset where it is unknown, or where there was no call.
  struct Measure {
    std::string name;
    const Weight* weight;  // null for a percentile
    bool is_time;
    std::array<std::optional<uint64_t>, 2> values;
  };

  const pb::Probe* probe = nullptr;
  std::vector<Profile::Label> labels;
  std::vector<std::string_view> stack;  // innermost first; empty for a whole function
  bool is_cut = false;
  std::vector<Measure> measures;
  // Of the chosen weight.
  uint64_t size = 0;
};

// The largest change first. They refer to the profiles.
std::vector<Change> ChangesOf(const Profile& before, const Profile& after, bool by_stack);

void WriteChangesText(const Profile& before, const Profile& after, const ViewOptions& options,
                      Output& output);
void WriteChangesJson(const Profile& before, const Profile& after, const ViewOptions& options,
                      Output& output);

}  // namespace pmud
