// Returns a class whose copy constructor is trivial or not by a constraint.
#include <type_traits>

template <typename T>
struct Box {
  explicit Box(T own) : value(own) {}
#ifndef __clang__  // Clang 14 lacks this feature.
  Box(const Box& other) requires(!std::is_trivial_v<T>) : value(other.value) {}
#endif
  Box(const Box&) = default;

  T value;
};

__attribute__((noinline)) Box<long> MakeBox() {
  static volatile long content = 42;
  return Box<long>(content);
}

int main() { return MakeBox().value == 42 ? 0 : 1; }
