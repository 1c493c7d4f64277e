// Uses every header, and the scope guard.
#include <pmu.h>
#include <sys/mman.h>

#include <libpmu.hpp>

extern "C" uint64_t old_selector(void);

int main() try {
  const pmu::Group group;
  auto* pages = static_cast<volatile char*>(
      mmap(nullptr, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  pmu_result result{};
  for (int round = 0; round < 2; ++round) {
    const pmu::Scope scope(group, result);
    pages[round << 16] = 1;
  }
  {
    const pmu::Scope scope(group, "two pages");
    pages[2 << 16] = 1;
    pages[3 << 16] = 1;
  }
  return old_selector() == 0x4100c0 && result.counts[0] == 1 ? 0 : 1;
} catch (const std::exception& error) {
  puts(error.what());
  return 2;
}
