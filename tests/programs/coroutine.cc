// A generator that is called once and resumed three times, and an object that is deleted once.
#include <coroutine>
#include <cstdio>

struct Numbers {
  struct promise_type {
    int current = 0;
    Numbers get_return_object() {
      return {std::coroutine_handle<promise_type>::from_promise(*this)};
    }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(int value) {
      current = value;
      return {};
    }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<promise_type> handle;
};

__attribute__((noinline)) Numbers Squares(int from) {
  for (int n = from;; ++n) co_yield n* n;
}

struct Shape {
  __attribute__((noinline)) virtual ~Shape() { std::puts("gone"); }
};
Shape* volatile shape = new Shape;

int main(int argc, char** /*argv*/) {
  const Numbers numbers = Squares(argc);
  for (int i = 0; i < 3; ++i) {
    numbers.handle.resume();
    std::printf("%d\n", numbers.handle.promise().current);
  }
  numbers.handle.destroy();
  delete shape;
}
