// Each function has nearer declarations of the globals' names.
int first = 1;
int second = 2;
int third = 3;
int fourth = 4;
int fifth = 5;

namespace other {
int second = 12;
}

int Locals(int n) {
  static int first = 11;
  using other::second;
  const int fourth = n + 1;
  return first++ + second + third + fourth;
}

template <int first>
int Template() {
  return first;
}

namespace space {
inline namespace v1 {
int first = 31;
}
enum Signed { second = -32 };
constexpr int third = 33;
namespace detail {
int fourth = 34;
}
using namespace detail;  // NOLINT(google-build-using-namespace): names must be found through it

int Inside(Signed n) { return n + first + second + third + fourth; }
}  // namespace space

template <int second>
struct Box {
  static int first;
  int third = 43;
  static int Static() { return first + second; }
};
template <int second>
int Box<second>::first = 41;

struct Owner {
  int first = 51;
  int Run(int second);
};

int Owner::Run(int second) {
  static int fifth = 55;
  int third = 53;
  int fourth = second + 2;
  const auto add = [this, second, &third] { return first + second + third + fifth++; };
  return add() + fourth;
}

struct Top {
  int kept = 61;
  int count = 62;
};
struct Middle : Top {
  int kept = 63;
};
struct Bottom : Middle {
  using Top::kept;
  enum { count = 64 };
};

int Members(const Bottom* bottom) { return bottom->kept + Bottom::count; }

int main() {
  const Bottom bottom;
  const Box<42> box;
  const int sum = Locals(1) + Template<-21>() + space::Inside(space::second) + Box<42>::Static() +
                  box.third + Owner().Run(52) + Members(&bottom);
  return sum == 0 ? 1 : 0;
}
