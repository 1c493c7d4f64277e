// The daemon's reader of a patched thread's rings, with records that are right and that are
// damaged.
#include <gtest/gtest.h>

#include <random>

#include "common/bytes.h"
#include "tests/unit/scribbled_rings.h"

namespace pmud::test {
namespace {

constexpr char kAppendToUsualAndRead = 0 | 8 | 16;
constexpr char kAppendToSpareAndRead = 4 | 8 | 16;

std::string Step(char action, const std::string& data) {
  return std::string{action, static_cast<char>(data.size() / sizeof(uint64_t))} + data;
}

std::string Record(uint8_t type, size_t bytes, uint32_t probe = 0) {
  std::string record;
  AppendBytes(record, pmud_agent_header{
                          .type = type, .bytes = static_cast<uint16_t>(bytes), .probe = probe});
  record.resize(bytes);
  return record;
}

TEST(Rings, AreFollowedFromOneToTheOtherAndPastDamage) {
  ScribbledRings rings(0);
  const std::string hit = Record(PMUD_AGENT_HIT, rings.layout().settings.hit_bytes);
  const std::string of_no_probe = Record(PMUD_AGENT_HIT, hit.size(), ScribbledRings::kProbes);
  const std::string turn = Record(PMUD_AGENT_OTHER_RING, sizeof(pmud_agent_header));
  rings.Run(Step(kAppendToUsualAndRead, hit + hit + turn) +
            Step(kAppendToSpareAndRead, hit + turn) +
            Step(kAppendToUsualAndRead, hit + of_no_probe + hit + turn) +
            Step(kAppendToSpareAndRead, hit));
  EXPECT_EQ(rings.hits(), 5);
}

TEST(Rings, GiveTheSessionNothingInvalidWhateverTheyHold) {
  std::mt19937 random(18);
  uint64_t hits = 0;
  for (int round = 0; round < 1000; ++round) {
    ScribbledRings rings(random() % 64);
    std::string steps;
    for (int step = 0; step < 100; ++step) {
      const uint8_t type = random() % 2 == 0 ? uint8_t{PMUD_AGENT_HIT} : random() % 9;
      const size_t bytes =
          type == PMUD_AGENT_HIT ? rings.layout().settings.hit_bytes : 8 + random() % 5 * 8;
      std::string record = Record(type, bytes, random() % ScribbledRings::kProbes);
      for (int changes = random() % 3; changes > 0; --changes)
        record[random() % bytes] = static_cast<char>(random() % 2 == 0 ? random() % 5 : random());
      steps += Step(static_cast<char>(random()), record);
    }
    rings.Run(steps);
    hits += rings.hits();
  }
  EXPECT_GT(hits, 1000);
}

}  // namespace
}  // namespace pmud::test
