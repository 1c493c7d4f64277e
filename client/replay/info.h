// Describes a recording for replay --info. Most of that is in its header, but only its samples can
// tell which processes and modules it has. So the recording is played to an InfoSink first.
#pragma once

#include <compare>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "client/replay/reading/recording.h"

namespace pmud {

class InfoSink final : public TraceSink {
 public:
  void OnHeader(const pb::Header& header) override;
  void OnSample(const Sample& sample) override;
  void OnNotice(std::string_view notice) override;
  void OnSummary(const pb::Summary& /*summary*/) override {}
  void OnReset() override;

  std::string Text(const Recording& recording) const;
  std::string Json(const Recording& recording) const;

 private:
  struct Process {
    std::string comm;
    uint64_t samples = 0;
  };
  struct ModuleBuild {
    std::string path;
    std::string build_id;

    auto operator<=>(const ModuleBuild&) const = default;
  };

  void NoteModulesOf(const Stack& stack);
  // If the summary is missing, this counts up to the last sample.
  uint64_t DurationNs(const Recording& recording) const;
  std::string DurationText(const Recording& recording) const;
  std::string ProcessesText() const;

  std::vector<std::string> probes_;
  std::vector<std::string> values_;
  std::set<ModuleBuild> modules_;
  std::map<uint32_t, Process> processes_;
  std::vector<std::string> notices_;
  // This is indexed by the ids of stacks.
  std::vector<bool> seen_stacks_;
  uint64_t samples_ = 0;
  uint64_t last_ns_ = 0;
};

}  // namespace pmud
