// C++ names, and an exception that passes through a probed function.
#include <cstdio>
#include <stdexcept>

#include "program.h"

namespace app {

struct Store {
  REAL int Put(int x) const { return x + base; }
  REAL int Put(const char* text) const { return *text + base; }
  REAL int Put(double x) const {
    if (x < base) throw std::domain_error("negative");
    return 1;
  }
  int base = 0;
};

template <typename T>
REAL T Twice(T x) {
  return x + x;
}

}  // namespace app

int main() {
  const app::Store store;
  int sum = store.Put(1) + store.Put("a") + app::Twice(2) + static_cast<int>(app::Twice(2.0));
  try {
    sum += store.Put(-1.0);
  } catch (const std::domain_error&) {
    std::printf("caught, sum %d\n", sum);
  }
  return 0;
}
