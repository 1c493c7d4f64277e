// What libpmu says when perf has counted only a part, or nothing. The linker sends libpmu's system
// calls and its look at sysfs here. A software event stands in for each hardware one.
#include <dirent.h>
#include <gmock/gmock.h>
#include <linux/perf_event.h>
#include <pmu_utils.h>
#include <sys/syscall.h>

#include <cstdarg>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <libpmu.hpp>
#include <string>

namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr uint64_t kAnyCode = 0x4100c0;
constexpr const char* kHybridCause = "several kinds of core";

struct Perf {
  // A group's answer to read().
  struct {
    uint64_t size = 1;
    uint64_t enabled_ns = 0;
    uint64_t running_ns = 0;
    uint64_t count = 0;
  } answer;
  // As for a pinned event that has lost its counter.
  bool reads_nothing = false;
  std::filesystem::path pmus;
} perf;

class MockPerf : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string folder = ::testing::TempDir() + "pmus-XXXXXX";
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    perf = {.pmus = folder};
    std::filesystem::create_directory(perf.pmus / "software");
    ASSERT_EQ(pmu_set_mode(PMU_MODE_PERF), 0);
  }
  void TearDown() override {
    pmu_deinit();
    perf_deinit();
    if (fd_ >= 0) close(fd_);
    std::filesystem::remove_all(perf.pmus);
  }

  static void AddCores(const char* kind, const char* cpus) {
    std::filesystem::create_directory(perf.pmus / kind);
    std::ofstream(perf.pmus / kind / "cpus") << cpus << '\n';
  }
  static void BecomeHybrid() {
    AddCores("cpu_core", "0-7");
    AddCores("cpu_atom", "8-15");
  }

  // Time passes, of which the event has a counter for `counted_ns`.
  static void Pass(uint64_t ns, uint64_t counted_ns) {
    perf.answer.enabled_ns += ns;
    perf.answer.running_ns += counted_ns;
    perf.answer.count += counted_ns;
  }
  static std::string LineOfScope(const pmu::Group& group, uint64_t ns, uint64_t counted_ns) {
    ::testing::internal::CaptureStderr();
    {
      const pmu::Scope scope(group, "work");
      Pass(ns, counted_ns);
    }
    return ::testing::internal::GetCapturedStderr();
  }

  int fd_ = -1;
};

TEST_F(MockPerf, ACounterKeepsItsValueWhenItIsProgrammedAgain) {
  pmu_set_event(0, &fd_, kAnyCode, 0);
  Pass(700, 700);
  pmu_set_msr_event(fd_, kAnyCode, 0);
  Pass(5, 5);
  EXPECT_EQ(pmu_get_rdpmc(0), 705);
}

TEST_F(MockPerf, ACounterThatCouldNotBeReadIsUnknownUntilItIsSet) {
  pmu_set_event(0, &fd_, kAnyCode, 0);
  Pass(700, 700);
  perf.reads_nothing = true;
  for (int times = 0; times < 2; ++times) {
    pmu_set_msr_event(fd_, kAnyCode, 0);
    Pass(5, 5);
    EXPECT_EQ(pmu_get_rdpmc(0), UINT64_MAX);
    EXPECT_EQ(pmu_get_MSR_pmc(fd_, 0), UINT64_MAX);
    EXPECT_THAT(pmu_last_error(), HasSubstr("its value is unknown"));
  }
  pmu_set_pmc(fd_, 0, 100);
  Pass(3, 3);
  EXPECT_EQ(pmu_get_rdpmc(0), 103);
}

TEST_F(MockPerf, AGroupOnAHybridProcessorSaysWhenItIsPartial) {
  BecomeHybrid();
  const pmu::Group group("cycles");
  EXPECT_THAT(pmu_why_partial(group.get()), HasSubstr(kHybridCause));
  EXPECT_EQ(LineOfScope(group, 100, 100), "work: cycles=100\n");
  EXPECT_THAT(LineOfScope(group, 100, 40),
              HasSubstr("(estimated from 40% of the time) The counts are partial: "));
  EXPECT_THAT(LineOfScope(group, 100, 0), HasSubstr("work: the counts are partial: "));
  uint64_t count = 0;
  EXPECT_EQ(pmu_read_one(group.get(), 0, &count), -ENODATA);
  EXPECT_THAT(pmu_last_error(), HasSubstr("the count of cycles is partial"));
  EXPECT_EQ(pmu_why_partial(pmu::Group("task-clock").get()), nullptr);
}

TEST_F(MockPerf, TheOlderInterfaceOnAHybridProcessorSaysSoToo) {
  BecomeHybrid();
  EXPECT_EQ(perf_init(), 0);
  EXPECT_THAT(pmu_last_error(), HasSubstr("the count of perf_fd may be partial"));
  pmu_set_event(0, &fd_, kAnyCode, 0);
  Pass(100, 100);
  EXPECT_EQ(pmu_get_rdpmc(0), 100);
  Pass(100, 40);
  EXPECT_EQ(pmu_get_rdpmc(0), UINT64_MAX);
  EXPECT_THAT(pmu_last_error(), HasSubstr("is partial: this processor has several kinds of core"));
}

TEST_F(MockPerf, OneKindOfCoreIsNotBlamedForMultiplexing) {
  AddCores("armv8_cortex_a53", "0-3");
  AddCores("armv8_cortex_a72", "");
  const pmu::Group group("cycles");
  EXPECT_EQ(pmu_why_partial(group.get()), nullptr);
  EXPECT_EQ(pmu_why_partial(nullptr), nullptr);
  EXPECT_EQ(LineOfScope(group, 100, 50), "work: cycles=100 (estimated from 50% of the time)\n");
  EXPECT_THAT(LineOfScope(group, 100, 0), Not(HasSubstr(kHybridCause)));
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker chooses these names.
extern "C" {

long __real_syscall(long number, ...);
DIR* __real_opendir(const char* path);

DIR* __wrap_opendir(const char* /*path*/) { return __real_opendir(perf.pmus.c_str()); }

long __wrap_syscall(long number, ...) {
  va_list arguments;
  va_start(arguments, number);
  long result = -1;
  if (number == SYS_perf_event_open) {
    perf_event_attr attributes = *va_arg(arguments, const perf_event_attr*);
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.config = PERF_COUNT_SW_DUMMY;
    perf.answer = {};
    perf.reads_nothing = false;
    result = __real_syscall(number, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
  } else if (number == SYS_read) {
    (void)va_arg(arguments, int);
    std::memcpy(va_arg(arguments, void*), &perf.answer, sizeof perf.answer);
    result = perf.reads_nothing ? 0 : static_cast<long>(sizeof perf.answer);
  }
  va_end(arguments);
  return result;
}
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl*)
