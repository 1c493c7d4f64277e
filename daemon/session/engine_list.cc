#include "daemon/session/engine_list.h"

#include <algorithm>
#include <utility>

namespace pmud {

Task<Result<std::vector<Declined>>> EngineList::Attach(size_t probe_count) {
  std::vector<Job> jobs(probe_count);
  for (uint32_t probe = 0; probe < probe_count; ++probe) jobs[probe].probe = probe;

  std::vector<Declined> declined;
  for (const std::unique_ptr<Engine>& engine : all_) {
    PMUD_CO_ASSIGN(declined, co_await engine->Attach(jobs));
    attached_.push_back(engine.get());
    std::set<uint32_t>& probes = probes_[engine.get()];
    for (const Job& job : jobs) probes.insert(job.probe);
    for (const Declined& one : declined) {
      if (!one.job.process) probes.erase(one.job.probe);
    }
    if (declined.empty()) break;
    jobs.clear();
    for (const Declined& one : declined) jobs.push_back(one.job);
  }
  co_return declined;
}

Result<> EngineList::Start() {
  for (Engine* engine : attached_) PMUD_TRY(engine->Start());
  return Ok{};
}

Task<std::vector<Totals>> EngineList::Flush() {
  std::vector<Totals> by_engine;
  for (Engine* engine : attached_) {
    Totals totals = co_await engine->Flush();
    by_engine.push_back(std::move(totals));
  }
  co_return by_engine;
}

Task<Result<Engine::Status>> EngineList::Maintain() {
  Engine::Status all{.has_probes = false};
  for (Engine* engine : attached_) {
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
