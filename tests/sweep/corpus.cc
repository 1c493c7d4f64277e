// The shapes of code that compilers make of C++: templates, virtual calls through thunks, lambdas,
// and catch blocks. Its exception passes over only functions with "Throw" in their names, and the
// runtime's.
#include <algorithm>
#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

struct Named {
  virtual ~Named() = default;
  virtual std::string Name() const = 0;
};

struct Sized {
  virtual ~Sized() = default;
  virtual int Size() const = 0;
};

template <int kSides>
struct Polygon : Named, Sized {
  std::string Name() const override { return std::to_string(kSides) + "-gon"; }
  int Size() const override { return kSides; }
};

__attribute__((noinline)) int ThrowIfOdd(int n) {
  if (n % 2 == 1) throw n;
  return n / 2;
}

__attribute__((noinline)) int Halve(int n) {
  try {
    return ThrowIfOdd(n);
  } catch (int odd) {
    return -odd;
  }
}

int main(int argc, char** /*argv*/) {
  std::vector<std::unique_ptr<Sized>> shapes;
  shapes.push_back(std::make_unique<Polygon<5>>());
  shapes.push_back(std::make_unique<Polygon<3>>());
  shapes.push_back(std::make_unique<Polygon<4>>());
  std::sort(shapes.begin(), shapes.end(), [](auto& a, auto& b) { return a->Size() < b->Size(); });

  std::map<std::string, std::variant<int, double, std::string>> found;
  const std::function<int(int)> halve = Halve;
  for (const auto& shape : shapes)
    found[dynamic_cast<const Named&>(*shape).Name()] = halve(shape->Size() * argc);
  found["pi"] = 3.14;
  for (const auto& [name, value] : found) {
    const size_t bytes = std::visit([](const auto& own) { return sizeof own; }, value);
    std::printf("%s %zu %d\n", name.c_str(), bytes, value.index() == 0 ? std::get<0>(value) : 0);
  }
}
