// What a recording says of itself. It is played to this sink first, for what only its samples and
// its end can tell.
#pragma once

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

  // Up to the last sample, if the end is missing.
  uint64_t DurationNs(const Recording& recording) const;

  std::vector<std::string> probes_;
  std::vector<std::string> values_;
  std::set<std::pair<std::string, std::string>> modules_;  // path and build id
  std::map<uint32_t, Process> processes_;
  std::vector<std::string> notices_;
  std::vector<bool> seen_stacks_;
  uint64_t samples_ = 0;
  uint64_t last_ns_ = 0;
};

}  // namespace pmud
