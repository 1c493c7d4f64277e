// The base of the views of `leaks` and `locks`. Such an analysis relates samples to each other as
// they come, and reports at the end: as text, as JSON, or as a profile.
//
// Its probes are chosen by the command, and it knows each by the names of its captured values.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/analysis/kept_stacks.h"
#include "client/views/profile/profile.h"
#include "client/views/view.h"

namespace pmud {

// Writes a profile in the chosen format. It is empty for text and JSON.
using ProfileWriter = std::function<void(const Profile&)>;

// Returns the index of the probe's number of that name, if it has one.
std::optional<size_t> IndexOfNumber(const pb::Probe& probe, std::string_view name);

// Returns nothing if the probe has no such value, or if it could not be read.
inline std::optional<uint64_t> NumberAt(const Sample& sample, std::optional<size_t> index) {
  if (!index || !sample.values[*index].is_known()) return std::nullopt;
  return sample.values[*index].number;
}

class AnalysisView : public View {
 public:
  AnalysisView(const ViewOptions& options, Output& output, ProfileWriter write_profile)
      : View(options, output), write_profile_(std::move(write_profile)) {}

  void OnNotice(std::string_view notice) final;
  // What a replay leaves out is not reported, but may still free a block or hold a lock.
  void OnPassedOver(const Sample& sample) final { Analyse(sample, /*is_wanted=*/false); }

 protected:
  // A stack of a profile, with a value for each weight. The count comes first.
  struct WeighedStack {
    StackNumber stack = 0;
    std::vector<Profile::Label> labels;
    std::vector<uint64_t> values;
  };

  // What an analysis implements. Prepare is called once header() is known, and Conclude after the
  // last sample. Its summary is null if the trace was cut short. Then one of the last three is.
  virtual void Prepare() = 0;
  virtual void Analyse(const Sample& sample, bool is_wanted) = 0;
  virtual void Conclude(const pb::Summary* summary) = 0;
  virtual void WriteText() = 0;
  // Returns the members that it adds to the summary, each after a comma.
  virtual std::string WriteJson() = 0;
  virtual std::vector<WeighedStack> WeighStacks() = 0;

  virtual std::vector<Weight> weights() const = 0;
  // Returns the one sentence that a person can act on. It is asked for after Conclude.
  virtual std::string Headline() const = 0;

  StackNumber Keep(const Stack& stack) {
    if (stack.end != pb::STACK_END_COMPLETE) ++cut_stacks_;
    return stacks_.NumberOf(stack);
  }
  ShownStack Kept(StackNumber number) const { return Shown(stacks_.Get(number)); }

  // How many rows to show, of those that there are.
  size_t RowsToShow(size_t rows) const;

 private:
  void Begin() final;
  void Show(const Sample& sample) final { Analyse(sample, /*is_wanted=*/true); }
  void Forget() final { stacks_.ForgetIds(); }
  void End(const pb::Summary* summary) final;
  std::string LastLine(const pb::Summary* summary) const;
  Profile MakeProfile(const pb::Summary* summary);

  const ProfileWriter write_profile_;
  KeptStacks stacks_;
  uint64_t cut_stacks_ = 0;
  std::vector<std::string> notices_;
};

// Returns the index of the weight that the options ask for. The default is the last.
Result<size_t> ChosenAnalysisWeight(const ViewOptions& options, const std::vector<Weight>& weights);

}  // namespace pmud
