// What one read of a counter costs: by the bare instruction, by libpmu, and by read().
#include <benchmark/benchmark.h>

#include <libpmu.hpp>
#include <optional>

#include "libpmu/registers.h"

namespace {

std::optional<pmu::Group> Open(benchmark::State& state, const char* events, pmu_method method) {
  try {
    pmu::Group group(events, method == PMU_METHOD_USER ? 0 : PMU_NO_USER_READS);
    const char* why = nullptr;
    if (pmu_read_method(group.get(), &why) == method) return group;
    state.SkipWithError(why);
  } catch (const std::system_error& error) {
    state.SkipWithError(error.what());
  }
  return std::nullopt;
}

void BareInstruction(benchmark::State& state) {
  // While a group is open, user mode may read every counter.
  const std::optional<pmu::Group> group = Open(state, "instructions", PMU_METHOD_USER);
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(read_register(0));
}
BENCHMARK(BareInstruction);

void ReadOne(benchmark::State& state, const char* event, pmu_method method) {
  const std::optional<pmu::Group> group = Open(state, event, method);
  uint64_t count = 0;
  for ([[maybe_unused]] auto round : state)
    benchmark::DoNotOptimize(pmu_read_one(group->get(), 0, &count));
}
BENCHMARK_CAPTURE(ReadOne, in_user_mode, "instructions", PMU_METHOD_USER);
BENCHMARK_CAPTURE(ReadOne, by_syscall, "instructions", PMU_METHOD_SYSCALL);
BENCHMARK_CAPTURE(ReadOne, software_by_syscall, "page-faults", PMU_METHOD_SYSCALL);

void ReadGroupOfTwoWithFences(benchmark::State& state) {
  const std::optional<pmu::Group> group = Open(state, "cycles,instructions", PMU_METHOD_USER);
  pmu_reading reading{};
  for ([[maybe_unused]] auto round : state)
    benchmark::DoNotOptimize(pmu_read(group->get(), &reading));
}
BENCHMARK(ReadGroupOfTwoWithFences);

}  // namespace
