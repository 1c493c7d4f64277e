// Raw mode's register sequences on x86, against a mock processor. The addresses and bits are those
// of Intel's SDM, volumes 3B and 4, and of AMD's APM, volume 2. No real MSR is touched.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <pmu_utils.h>

#include <cerrno>
#include <map>
#include <vector>

extern "C" {
#include "libpmu/x86_machine.h"
}

namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Write = std::pair<uint32_t, uint64_t>;

constexpr uint32_t kIntel = 0x756e6547;  // "Genu"
constexpr uint32_t kAmd = 0x68747541;    // "Auth"
constexpr uint64_t kMask48 = (uint64_t{1} << 48) - 1;

// Only the registers that it has can be read or written.
struct Machine {
  std::map<uint32_t, cpuid_answer> leaves;
  std::map<uint32_t, uint64_t> registers;
  uint32_t first_counter = 0;
  uint32_t stride = 1;
  std::vector<Write> writes;
  int rdpmc_setting = 1;
  int rdpmc_reads = 0;
  int core = 0;
  bool drops_writes = false;
  int open_error = 0;
} machine;

class Msrs : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(pmu_set_mode(PMU_MODE_RAW), 0); }
  void TearDown() override {
    pmu_deinit();
    if (fd_ >= 0) close(fd_);
  }

  void Become(uint32_t vendor, uint32_t selector, uint32_t counter, uint32_t stride,
              uint32_t count) {
    machine = {{{0, {0, vendor}}}, {}, counter, stride};
    for (uint32_t id = 0; id < count; ++id)
      machine.registers[selector + id * stride] = machine.registers[counter + id * stride] = 0;
  }
  void BecomeIntel(uint32_t version) {
    Become(kIntel, 0x186, 0xc1, 1, 4);
    machine.leaves[0xa].eax = 48 << 16 | 4 << 8 | version;
    if (version >= 2) machine.registers[0x38f] = 0x7'0000'0001;
  }
  void BecomeZen(bool has_version_2) {
    Become(kAmd, 0xc0010200, 0xc0010201, 2, 6);
    machine.leaves[0x80000001].ecx = 1 << 23;
    if (!has_version_2) return;
    machine.leaves[0x80000022] = {1, 6};
    machine.registers[0xc0000301] = 0;
  }

  static std::vector<Write> TakeWrites() { return std::exchange(machine.writes, {}); }

  int fd_ = -1;
};

TEST_F(Msrs, IntelChangesOnlyItsOwnSelectorAndGlobalBitAndPutsThemBack) {
  BecomeIntel(4);
  machine.registers[0x188] = 0x1300c4;
  pmu_set_event(0, &fd_, 0x5100c0, 2);
  EXPECT_THAT(TakeWrites(), ElementsAre(Write(0x38f, 0x7'0000'0005), Write(0x188, 0x4100c0)));
  pmu_record_stop(fd_);
  EXPECT_THAT(TakeWrites(), ElementsAre(Write(0x188, 0x0100c0)));
  pmu_record_start(fd_);
  EXPECT_THAT(TakeWrites(), ElementsAre(Write(0x188, 0x4100c0)));
  EXPECT_EQ(pmu_deinit(), 0);
  EXPECT_THAT(TakeWrites(), ElementsAre(Write(0x188, 0x1300c4), Write(0x38f, 0x7'0000'0001)));
}

TEST_F(Msrs, IntelsFirstVersionHasNoGlobalControl) {
  BecomeIntel(1);
  pmu_set_event(0, &fd_, 0x41003c, 1);
  EXPECT_THAT(TakeWrites(), ElementsAre(Write(0x187, 0x41003c)));
  pmu_set_msr_event(fd_, 0x41003c, 4);
  EXPECT_THAT(pmu_last_error(), HasSubstr("This processor has 4"));
  EXPECT_THAT(TakeWrites(), IsEmpty());
}

TEST_F(Msrs, AmdStartsAndStopsByTheSelectorWithAnEventOver0xff) {
  BecomeZen(false);
  PMU_EVENT_AMD event{.event_select = 0x18e, .unit_mask = 7, .user_mode = 1, .counter_enable = 1};
  pmu_set_event(0, &fd_, pmu_amd_event_to_hexcode(&event), 5);
  pmu_record_stop(fd_);
  pmu_record_start(fd_);
  EXPECT_THAT(TakeWrites(),
              ElementsAre(Write(0xc001020a, 0x1'0041'078e), Write(0xc001020a, 0x1'0001'078e),
                          Write(0xc001020a, 0x1'0041'078e)));
  machine.registers[0xc001020b] = 77;
  EXPECT_EQ(pmu_get_MSR_pmc(fd_, 5), 77);
}

TEST_F(Msrs, AmdsSecondVersionHasAGlobalControlAndOldOnesOtherAddresses) {
  BecomeZen(true);
  pmu_set_event(0, nullptr, 0x410076, 1);
  pmu_deinit();
  EXPECT_THAT(TakeWrites(), ElementsAre(Write(0xc0000301, 2), Write(0xc0010202, 0x410076),
                                        Write(0xc0010202, 0), Write(0xc0000301, 0)));

  Become(kAmd, 0xc0010000, 0xc0010004, 1, 4);
  pmu_set_event(0, nullptr, 0x410076, 3);
  EXPECT_THAT(TakeWrites(), ElementsAre(Write(0xc0010003, 0x410076)));
  machine.registers[0xc0010007] = 9;
  EXPECT_EQ(pmu_get_rdpmc(3), 9);
}

TEST_F(Msrs, CountsGoOnPastTheRegistersWidth) {
  BecomeIntel(4);
  machine.registers[0xc2] = kMask48 - 9;
  pmu_set_event(0, &fd_, 0x4100c0, 1);
  pmu_set_pmc(fd_, 1, uint64_t{1} << 60);
  machine.registers[0xc2] = 5;
  EXPECT_EQ(pmu_get_MSR_pmc(fd_, 1), (uint64_t{1} << 60) + 15);
  machine.registers[0xc2] = 2;
  EXPECT_EQ(pmu_get_rdpmc(1), (uint64_t{1} << 60) + 15 + kMask48 - 2);
}

TEST_F(Msrs, RdpmcIsUsedOnlyWhereItIsAllowedAndOnTheRightCore) {
  BecomeIntel(4);
  pmu_set_event(0, &fd_, 0x4100c0, 1);
  machine.registers[0xc2] = 5;
  EXPECT_EQ(pmu_get_rdpmc(1), 5);
  EXPECT_EQ(machine.rdpmc_reads, 0);
  ASSERT_EQ(pmu_init(), 0);
  EXPECT_EQ(machine.rdpmc_setting, 2);
  EXPECT_EQ(pmu_get_rdpmc(1), 5);
  machine.core = 1;
  EXPECT_EQ(pmu_get_rdpmc(1), 5);
  EXPECT_EQ(machine.rdpmc_reads, 1);
  pmu_deinit();
  EXPECT_EQ(machine.rdpmc_setting, 1);
}

TEST_F(Msrs, PerfsCountersAreLeftAlone) {
  BecomeIntel(4);
  machine.registers[0x186] = 0x53003c;
  pmu_set_event(0, &fd_, 0x4100c0, 0);
  EXPECT_EQ(pmu_get_rdpmc(0), UINT64_MAX);
  EXPECT_THAT(pmu_last_error(), HasSubstr("counter 0 of core 0 is in use"));
  EXPECT_THAT(TakeWrites(), IsEmpty());

  pmu_set_msr_event(fd_, 0x4100c0, 1);
  machine.registers[0x187] = 0x5300c4;
  TakeWrites();
  EXPECT_EQ(pmu_get_MSR_pmc(fd_, 1), UINT64_MAX);
  EXPECT_THAT(pmu_last_error(), HasSubstr("has been taken by perf"));
  pmu_record_stop(fd_);
  pmu_deinit();
  EXPECT_THAT(TakeWrites(), IsEmpty());
}

TEST_F(Msrs, FailuresNameTheirCause) {
  BecomeZen(false);
  machine.drops_writes = true;
  pmu_set_event(0, nullptr, 0x410076, 0);
  EXPECT_EQ(pmu_get_rdpmc(0), UINT64_MAX);
  EXPECT_THAT(pmu_last_error(), HasSubstr("has no PMU"));
  pmu_deinit();
  machine.open_error = ENOENT;
  EXPECT_EQ(pmu_open_msr(0), -1);
  EXPECT_THAT(pmu_last_error(), HasSubstr("modprobe msr"));
}

TEST(Selectors, HaveEachFieldAtItsBit) {
  PMU_EVENT intel{0xc4, 0x20, 1, 1, 1, 1, 1, 1, 1, 0x0a};
  EXPECT_EQ(pmu_event_to_hexcode(&intel), 0x0adf20c4);
  intel = {.event_code = 0x1c4, .os = 3};
  EXPECT_EQ(pmu_event_to_hexcode(&intel), 0x200c4);
  PMU_EVENT_AMD amd{0xfc0, 0x20, 1, 1, 1, 1, 1, 1, 0x0a, 2};
  EXPECT_EQ(pmu_amd_event_to_hexcode(&amd), 0x20f'0ad7'20c0);
}

}  // namespace

// In place of x86_machine.c, which the linker then leaves in the archive.
cpuid_answer libpmu_cpuid(uint32_t leaf) { return machine.leaves[leaf]; }
int libpmu_current_core() { return machine.core; }
int libpmu_get_rdpmc_setting() { return machine.rdpmc_setting; }

int libpmu_set_rdpmc_setting(int value) {
  machine.rdpmc_setting = value;
  return 0;
}

uint64_t libpmu_rdpmc(uint32_t number) {
  ++machine.rdpmc_reads;
  return machine.registers.at(machine.first_counter + number * machine.stride);
}

int libpmu_open_msrs(int /*core*/) {
  return machine.open_error != 0 ? -machine.open_error : open("/dev/null", O_RDONLY | O_CLOEXEC);
}

int libpmu_read_msr(int /*fd*/, uint32_t address, uint64_t* value) {
  if (!machine.registers.contains(address)) return -EIO;
  *value = machine.registers[address];
  return 0;
}

int libpmu_write_msr(int /*fd*/, uint32_t address, uint64_t value) {
  if (!machine.registers.contains(address)) return -EIO;
  machine.writes.emplace_back(address, value);
  if (!machine.drops_writes) machine.registers[address] = value;
  return 0;
}
