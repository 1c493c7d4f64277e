#include "daemon/session/engine_list.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace pmud {

Task<Result<std::vector<Declined>>> EngineList::Attach(size_t probe_count) {
  std::vector<uint32_t> probes(probe_count);
  std::iota(probes.begin(), probes.end(), 0);

  std::vector<Declined> declined;
  for (const std::unique_ptr<Engine>& engine : all_) {
    PMUD_CO_ASSIGN(declined, co_await Offer(*engine, probes));
    if (declined.empty()) break;
    probes.clear();
    for (const Declined& one : declined) probes.push_back(one.probe);
  }
  co_return declined;
}

Task<Result<std::vector<Declined>>> EngineList::AttachLate(std::unique_ptr<Engine> engine,
                                                           std::vector<uint32_t> probes) {
  all_.push_back(std::move(engine));
  co_return co_await Offer(*all_.back(), probes);
}

Task<Result<std::vector<Declined>>> EngineList::Offer(Engine& engine,
                                                      const std::vector<uint32_t>& probes) {
  PMUD_CO_ASSIGN(std::vector<Declined> declined, co_await engine.Attach(probes));
  attached_.push_back(&engine);
  std::set<uint32_t>& taken = probes_[&engine];
  taken.insert(probes.begin(), probes.end());
  for (const Declined& one : declined) taken.erase(one.probe);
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
