#include "daemon/engine/uprobe/calibration.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "common/os/process.h"

// In assembly, so that the probed instructions are known.
extern "C" {
void PmudEmulatedEntry();
void PmudEmulatedExit();
void PmudSteppedEntry();
void PmudSteppedExit();
}
#ifdef __aarch64__
#define EMULATED "adr x9, .\n"
#define STEPPED "mov x9, x9\n"
#else
#define EMULATED "nop\n"
#define STEPPED "mov %eax, %eax\n"
#endif
// clang-format off
asm(".pushsection .text\n"
    ".balign 4\n"
    "PmudEmulatedEntry: " EMULATED
    "PmudEmulatedExit: ret\n"
    "PmudSteppedEntry: " STEPPED
    "PmudSteppedExit: ret\n"
    ".popsection");
// clang-format on

namespace pmud {
namespace {

constexpr std::array kEntries{PmudEmulatedEntry, PmudSteppedEntry};
constexpr std::array kExits{PmudEmulatedExit, PmudSteppedExit};
constexpr int kCalls = 200;

struct Readings : HitHandler {
  bool OnHit(const RawHit& hit) override {
    if (hit.head.tid != static_cast<uint32_t>(gettid())) return true;
    std::vector<std::vector<uint64_t>>& own = by_probe.at(hit.head.probe);
    own.resize(1 + hit.counts.size());
    own[0].push_back(hit.ending->duration_ns);
    for (size_t i = 0; i < hit.counts.size(); ++i)
      own[1 + i].push_back(hit.counts[i] == PMUD_UNKNOWN_COUNT ? 0 : hit.counts[i]);
    return true;
  }

  std::array<std::vector<std::vector<uint64_t>>, 2> by_probe;  // and then by quantity
};

uint64_t Median(std::vector<uint64_t>& values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

}  // namespace

Result<Trial> Trial::Start(Instrumentation options, bool with_uretprobes) {
  PMUD_ASSIGN(const std::vector<Mapping> mappings, ReadCodeMappings(getpid()));
  const auto code = std::find_if(mappings.begin(), mappings.end(), [](const Mapping& own) {
    return own.Contains(reinterpret_cast<uintptr_t>(kEntries[0]));
  });
  if (code == mappings.end()) return Fail("pmud cannot find its own code. Mount /proc.");
  Trial trial;
  PMUD_ASSIGN(trial.program_, OpenRegularFile("/proc/self/exe"));
  const auto add = [&](void (*instruction)(), const pmud_site& role) {
    options.sites.push_back(
        {trial.program_.get(),
         reinterpret_cast<uintptr_t>(instruction) - code->start + code->file_offset, 0, role});
  };
  for (const auto entry : kEntries)
    add(entry, {.is_entry = 1, .has_uretprobe = static_cast<uint8_t>(with_uretprobes)});
  for (size_t i = 0; i < kExits.size() && options.settings.returns != 0; ++i) {
    add(with_uretprobes ? kEntries[i] : kExits[i],
        {.exit = static_cast<uint8_t>(with_uretprobes ? PMUD_EXIT_URETPROBE : PMUD_EXIT_RETURN)});
  }
  options.targets = {{getpid()}};
  options.settings.buffer_bytes = uint64_t{1} << 20;
  options.is_trial = true;
  PMUD_ASSIGN(trial.source_, MakeUprobeSource(std::move(options)));
  PMUD_TRY(trial.source_->Attach());
  PMUD_TRY(trial.source_->Arm());
  return trial;
}

void Trial::Call(uint32_t probe) { kEntries.at(probe)(); }

Result<Overhead> MeasureOverhead(Instrumentation options, bool with_uretprobes) {
  // Two at once would each pay for the other's probes.
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  options.settings.returns = 1;
  PMUD_ASSIGN(Trial trial, Trial::Start(std::move(options), with_uretprobes));
  for (int i = 0; i < 2 * kCalls; ++i) Trial::Call(i / kCalls);
  trial.source().Mute();
  trial.source().FreeCounters();
  Readings readings;
  trial.source().Read(readings);

  auto& [emulated, stepped] = readings.by_probe;
  if (emulated.empty() || stepped.empty()) return Fail("no trial call arrived");
  Overhead overhead{
      .clean_up = [kept = std::make_shared<Trial>(std::move(trial))] { kept->source().Detach(); }};
  for (size_t i = 0; i < emulated.size(); ++i) {
    overhead.trap.push_back(Median(emulated[i]));
    overhead.step.push_back(std::max(Median(stepped[i]), overhead.trap[i]) - overhead.trap[i]);
  }
  return overhead;
}

}  // namespace pmud
