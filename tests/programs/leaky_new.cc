// As leaky.c, with C++'s operators. With POOL, the program replaces the plain ones.
#include <cstdint>
#include <new>
#include <string>
#include <vector>

#include "program.h"

#ifdef POOL
// It carves objects from one block, and never uses their memory again.
REAL void* operator new(size_t bytes) {
  constexpr size_t kPoolBytes = 1 << 20;
  static char* next = static_cast<char*>(malloc(kPoolBytes));
  if (bytes > kPoolBytes / 2) throw std::bad_alloc();
  next += (bytes + 15) / 16 * 16;
  return next - (bytes + 15) / 16 * 16;
}
REAL void operator delete(void* /*block*/) noexcept {}
REAL void operator delete(void* /*block*/, size_t /*bytes*/) noexcept {}
#endif

struct Plain {
  char bytes[40];
};
struct alignas(128) Aligned {
  char bytes[256];
};

static void* volatile sink;
static volatile size_t too_much = PTRDIFF_MAX / 2;

extern "C" {
REAL void leak_object() { sink = new Plain; }
REAL void leak_array() { sink = new int[25]; }
REAL void leak_nothrow() { sink = new (std::nothrow) Plain; }
REAL void leak_aligned() { sink = new Aligned; }
REAL void leak_vector() { sink = new std::vector<char>(1000); }

REAL void keep_nothing() {
  sink = new Plain;
  delete static_cast<Plain*>(sink);
  sink = new int[7];
  delete[] static_cast<int*>(sink);
  sink = new Aligned;
  delete static_cast<Aligned*>(sink);
  std::vector<std::string> words(50, std::string(100, 'x'));
  try {
    sink = new char[too_much];
  } catch (const std::bad_alloc&) {
    sink = words.data();
  }
}
}

int main() {
  keep_nothing();
  leak_object();
  leak_array();
  leak_nothrow();
  leak_aligned();
  leak_vector();
  keep_nothing();
}
