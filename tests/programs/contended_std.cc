// As contended.c, with C++'s locks. The main thread waits once for each.
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <fstream>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "program.h"

using namespace std::chrono_literals;

namespace shop {
std::mutex plain;
std::recursive_mutex recursive;
std::timed_mutex timed;
std::shared_mutex shared;
}  // namespace shop

static std::atomic<bool> is_held;

static bool MainThreadSleeps() {
  int call = -1;
  std::ifstream("/proc/" + std::to_string(getpid()) + "/syscall") >> call;
  return call == SYS_futex;
}

template <typename Mutex>
REAL void Hold(Mutex& mutex) {
  const std::scoped_lock lock(mutex);
  is_held = true;
  while (!MainThreadSleeps()) std::this_thread::sleep_for(200us);
  std::this_thread::sleep_for(20ms);
}

template <typename Mutex, typename Wait>
REAL void Contend(Mutex& mutex, Wait wait) {
  is_held = false;
  std::thread holder([&] { Hold(mutex); });
  while (!is_held) std::this_thread::sleep_for(200us);
  wait();
  holder.join();
}

int main() {
  Contend(shop::plain, [] { const std::scoped_lock lock(shop::plain); });
  Contend(shop::recursive, [] { const std::scoped_lock lock(shop::recursive); });
  Contend(shop::timed, [] { const std::unique_lock lock(shop::timed, 10min); });
  Contend(shop::shared, [] { const std::shared_lock lock(shop::shared); });
}
