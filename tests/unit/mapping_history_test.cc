#include "daemon/stacks/mappings/mapping_history.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <map>
#include <random>

namespace pmud {
namespace {

constexpr uint64_t kPages = 6;
constexpr pid_t kPids = 5;

// For each live process, the inode at each page, or 0.
using World = std::map<pid_t, std::array<uint64_t, kPages>>;

struct Event {
  pid_t pid;
  uint64_t time_ns;
  MappingHistory::Change change;
};

Event Happen(World& world, uint64_t time_ns, std::mt19937& random) {
  const pid_t pid = 1 + static_cast<pid_t>(random() % kPids);
  if (!world.contains(pid)) {
    const pid_t parent = std::next(world.begin(), static_cast<int>(random() % world.size()))->first;
    world[pid] = world[parent];
    return {pid, time_ns, MappingHistory::Forked{parent}};
  }
  const uint32_t choice = random() % 8;
  if (choice == 0 && world.size() > 1) {
    world.erase(pid);
    return {pid, time_ns, MappingHistory::ThreadExited{}};
  }
  if (choice == 1) {
    world[pid] = {};
    return {pid, time_ns, MappingHistory::Execed{}};
  }
  const uint64_t start = random() % kPages;
  const uint64_t end = start + 1 + random() % (kPages - start);
  std::fill(world[pid].begin() + start, world[pid].begin() + end, time_ns);
  return {pid, time_ns, Mapping{.start = start, .end = end, .inode = time_ns}};
}

TEST(MappingHistory, AgreesWithAModelThroughReorderingForgettingAndReusedPids) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    MappingHistory history;
    std::vector<World> worlds{{{1, {}}}};  // by time
    uint64_t horizon = 0;
    for (int round = 0; round < 10; ++round) {
      std::vector<Event> events;
      for (int i = 0; i < 10; ++i) {
        World world = worlds.back();
        events.push_back(Happen(world, worlds.size(), random));
        worlds.push_back(world);
      }
      std::shuffle(events.begin(), events.end(), random);
      for (Event& event : events) history.Add(event.pid, event.time_ns, std::move(event.change));
      horizon += random() % (worlds.size() - horizon);
      history.ForgetBefore(horizon, [&](pid_t pid) { return worlds.back().contains(pid); });

      for (uint64_t time_ns = horizon; time_ns < worlds.size(); ++time_ns) {
        for (const auto& [pid, pages] : worlds[time_ns]) {
          for (uint64_t page = 0; page < kPages; ++page) {
            const Mapping* found = history.Find(pid, time_ns, page);
            ASSERT_EQ(found == nullptr ? 0 : found->inode, pages[page]) << "seed " << seed;
          }
        }
      }
    }
  }
}

TEST(MappingHistory, DropsTheDeadAndDoesNotGuessAboutForgottenTimes) {
  MappingHistory history;
  for (const pid_t pid : {1, 2}) history.Add(pid, 1, Mapping{.start = 0, .end = 1});
  history.Add(2, 2, MappingHistory::ThreadExited{});
  history.ForgetBefore(5, [](pid_t pid) { return pid == 1; });
  EXPECT_EQ(history.process_count(), 1);
  EXPECT_NE(history.Find(1, 5, 0), nullptr);
  EXPECT_EQ(history.Find(1, 4, 0), nullptr);
}

}  // namespace
}  // namespace pmud
