// Takes and returns values that are wider than a register, wide text, and the library's containers.
#include <array>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#ifdef __clang__
#define KEPT __attribute__((noinline))
#else
#define KEPT __attribute__((noipa))
#endif

struct Range {
  long low;
  long high;
};
struct Box {
  long x;
  long y;
  long z;
};
struct User {
  int id;
  std::string name;
};
struct Link {
  int depth;
  std::unique_ptr<Link> next;
};

KEPT __int128 Next(__int128 big, int step) { return big + step; }
KEPT Range Around(long from) { return {from, from + 5}; }
KEPT Box Cube(long side) {
  if (side < 0) throw std::invalid_argument("side");
  return {side, side + 1, side + 2};
}
KEPT size_t Greet(const wchar_t* wide, const char16_t* utf16, const std::wstring& owned) {
  return *wide + *utf16 + owned.size();
}
KEPT size_t Total(const std::vector<int>& sizes) { return sizes.size(); }
KEPT std::string_view Trim(std::string_view text) { return text.substr(2, 4); }
KEPT std::string Name(int n) { return "disk-" + std::string(n, 'x'); }
KEPT size_t Views(std::span<const int> some, std::span<const int, 2> two,
                  const std::array<short, 2>& pair) {
  return some.size() + two[0] + pair[0];
}
KEPT std::optional<int> Find(const std::vector<User>& users, const std::shared_ptr<User>& wanted) {
  if (!wanted) return std::nullopt;
  return wanted->id + static_cast<int>(users.size());
}
KEPT size_t Words(const std::vector<std::string>& words) { return words.size(); }
KEPT int Follow(const std::unique_ptr<Link>& chain) { return chain->depth; }
KEPT void Grow(std::vector<int>* numbers) { numbers->push_back(9); }
KEPT size_t Long(const wchar_t* text) { return *text; }

// NOLINTNEXTLINE(bugprone-exception-escape)
int main() {
  Next(static_cast<__int128>(1) << 64 | 5, 2);
  Next(-(static_cast<__int128>(1) << 100), 0);
  Around(100);
  Cube(200);
  try {
    Cube(-1);
  } catch (const std::invalid_argument&) {
    Cube(0);
  }
  Greet(L"wide é", u"sixteen \U0001F600", L"owned");
  Total({11, 22, 33});
  Total({});
  Trim("--flag=1");
  Name(1);
  Name(30);
  const int numbers[] = {1, 2, 3};
  Views(numbers, std::span<const int, 2>(numbers, 2), {4, 5});
  const std::vector<User> users{{1, "ann"}, {2, "bob"}};
  Find(users, std::make_shared<User>(users[1]));
  Find(users, nullptr);
  Words({"one", "two"});
  Words(std::vector<std::string>(1001, "w"));
  std::unique_ptr<Link> chain;
  for (int depth = 20; depth > 0; --depth)
    chain = std::make_unique<Link>(Link{depth, std::move(chain)});
  Follow(chain);
  std::vector<int> growing{8};
  Grow(&growing);
  Long(std::wstring(5000, L'x').c_str());
}
