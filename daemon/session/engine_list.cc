#include "daemon/session/engine_list.h"

#include <algorithm>
#include <utility>

namespace pmud {

Task<Result<std::vector<Declined>>> EngineList::Attach(size_t probe_count) {
  std::vector<Job> jobs(probe_count);
  for (uint32_t probe = 0; probe < probe_count; ++probe) jobs[probe].probe = probe;

  std::vector<Declined> declined;
  for (const std::unique_ptr<Engine>& engine : all_) {
    PMUD_CO_ASSIGN(declined, co_await Offer(*engine, jobs));
    if (declined.empty()) break;
    jobs.clear();
    for (const Declined& one : declined) jobs.push_back(one.job);
  }
  co_return declined;
}

Task<Result<std::vector<Declined>>> EngineList::AttachLate(std::unique_ptr<Engine> engine,
                                                           std::vector<Job> jobs) {
  all_.push_back(std::move(engine));
  co_return co_await Offer(*all_.back(), jobs);
}

Task<Result<std::vector<Declined>>> EngineList::Offer(Engine& engine,
                                                      const std::vector<Job>& jobs) {
  PMUD_CO_ASSIGN(std::vector<Declined> declined, co_await engine.Attach(jobs));
  attached_.push_back(&engine);
  std::set<uint32_t>& probes = probes_[&engine];
  for (const Job& job : jobs) probes.insert(job.probe);
  for (const Declined& one : declined) {
    if (!one.job.process) probes.erase(one.job.probe);
  }
  co_return declined;
}

Result<> EngineList::Start() {
  for (Engine* engine : attached_) PMUD_TRY(engine->Start());
  return Ok{};
}

Task<std::vector<Totals>> EngineList::Flush() {
  std::vector<Totals> by_engine;
  while (by_engine.size() < attached_.size()) {
    Totals totals = co_await attached_[by_engine.size()]->Flush();
    by_engine.push_back(std::move(totals));
  }
  co_return by_engine;
}

Task<Result<Engine::Status>> EngineList::Maintain() {
  Engine::Status all{.has_probes = false};
  // One of them may add another, so this works on a copy.
  const std::vector<Engine*> engines = attached_;
  for (Engine* engine : engines) {
    PMUD_CO_ASSIGN(const Engine::Status status, co_await engine->Maintain());
    all.has_probes = all.has_probes || status.has_probes;
    all.maintain_within_ns = std::min(all.maintain_within_ns, status.maintain_within_ns);
  }
  co_return all;
}

void EngineList::Stop() {
  for (Engine* engine : attached_) engine->Stop();
}

Task<> EngineList::Finish() {
  for (Engine* engine : attached_) co_await engine->Finish();
}

}  // namespace pmud
