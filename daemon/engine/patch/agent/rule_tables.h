// Brings unwind rules to the agents. The session learns a rule as a fact about a file. An agent
// looks it up by address, so each process has a table of its own, which follows its mappings.
#pragma once

#include <atomic>
#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "abi/agent.h"
#include "common/os/process.h"
#include "daemon/stacks/rule_cache.h"

namespace pmud {

// The session's thread adds to it, and the patcher's thread reads it.
class SessionRules final : public RuleCache {
 public:
  Result<uint64_t> FileVersion(int file) override;
  void Upload(const pmud_rule& rule) override;
  void UploadPython(uint32_t number, const pmud_python& python) override;
  void SetPythonEpoch(uint32_t epoch) override;

  // It is raised by each of those three.
  size_t count() const { return count_; }
  // Every frame number that an agent has been given is below this.
  uint32_t frame_limit() const { return frame_limit_; }

 private:
  friend class ProcessRules;

  struct File {
    Fd fd;
    uint64_t modified_ns = 0;
    // Their keys have only the offset in the file.
    std::vector<pmud_rule> rules;
    // It is set if the file holds an interpreter, but for its bias.
    pmud_loaded_python python{};
  };

  mutable std::mutex mutex_;  // It guards files_.
  std::deque<File> files_;
  std::atomic<size_t> count_ = 0;
  std::atomic<uint32_t> frame_limit_ = 0;
  std::atomic<uint32_t> python_epoch_ = 0;
};

class ProcessRules {
 public:
  // `table` and `control` are in the process's shared memory. Neither is ever read.
  ProcessRules(const SessionRules& session, pmud_rule* table, pmud_control& control)
      : session_(session), table_(table), control_(control) {}

  bool lacks_new_rules() const { return session_.count() != known_count_; }
  // Adds the rules that are missing, and withdraws those whose code is gone.
  void Update(const std::vector<Mapping>& mappings);

 private:
  // One mapping of one of the session's files.
  struct Code {
    size_t file = 0;
    uint64_t start = 0;
    uint64_t end = 0;
    uint64_t file_offset = 0;

    auto operator<=>(const Code&) const = default;
  };

  std::vector<Code> FindCode(const std::vector<Mapping>& mappings) const;
  void Add(const Code& code, pmud_rule rule);
  void Withdraw(const Code& code);
  void UpdatePython(const std::vector<Code>& mapped);

  const SessionRules& session_;
  pmud_rule* const table_;
  pmud_control& control_;
  size_t known_count_ = 0;
  uint32_t version_ = 0;
  pmud_loaded_python python_{};
  // How many of its file's rules each has been given.
  std::map<Code, size_t> rule_counts_;
  // For each slot that is in use, where its rule's code begins.
  boost::unordered_flat_map<uint32_t, uint64_t> code_of_slot_;
};

}  // namespace pmud
