// A session's engines, driven as one. It shares out the probes so that each has exactly one engine.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "daemon/engine/engine.h"

namespace pmud {

// Its destructor blocks, as those of the engines do.
class EngineList {
 public:
  explicit EngineList(std::vector<std::unique_ptr<Engine>> engines) : all_(std::move(engines)) {}

  // Offers every probe to the first engine, what that declines to the second, and so on. Returns
  // the probes that none has taken.
  Task<Result<std::vector<Declined>>> Attach(size_t probe_count);
  // Offers probes to one more engine. It may be called while another method is suspended.
  Task<Result<std::vector<Declined>>> AttachLate(std::unique_ptr<Engine> engine,
                                                 std::vector<uint32_t> probes);
  std::span<const std::unique_ptr<Engine>> all() const { return all_; }
  // The engines that were offered a probe. The methods below call only those.
  std::span<Engine* const> attached() const { return attached_; }
  const std::set<uint32_t>& ProbesOf(const Engine& engine) const { return probes_.at(&engine); }

  Result<> Start();
  // Returns the totals of each engine, in the order of attached().
  Task<std::vector<Totals>> Flush();
  Task<Result<Engine::Status>> Maintain();
  void Stop();
  Task<> Finish();

 private:
  Task<Result<std::vector<Declined>>> Offer(Engine& engine, const std::vector<uint32_t>& probes);

  std::vector<std::unique_ptr<Engine>> all_;
  std::vector<Engine*> attached_;
  std::map<const Engine*, std::set<uint32_t>> probes_;
};

}  // namespace pmud
