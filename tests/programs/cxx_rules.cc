// Has names that C++ finds by its rules of hiding, and arrays with every kind of end.
#include <cstdlib>

#include "program.h"

#define USE(x) __asm__ volatile("" ::"g"(x) : "memory")

struct Reader {
  int handle = 11;
};
struct Writer {
  int handle = 12;
};
struct Pipe : Reader, Writer {};
struct Chosen : Reader, Writer {
  using Writer::handle;
};

struct Shape {
  int sides = 21;
  int area = 22;
};
struct Polygon : Shape {
  int sides = 23;
  REAL int area() const { return sides; }
};
struct Square : Polygon {
  union {
    int edge = 24;
    struct {
      short low, high;
    };
  };
};

// Both sides share one Node, and one of them hides its depth.
struct Node {
  int refs = 31;
  int depth = 32;
};
struct Up : virtual Node {
  long above = 33;
};
struct Down : virtual Node {
  int depth = 34;
};
struct Diamond : Up, Down {
  long own = 35;
};

struct Grid {
  int row[3] = {41, 42, 43};
  int single[1] = {44};
  short cells[2][3] = {{1, 2, 3}, {4, 5, 6}};
  int last[2] = {45, 46};
};
struct OldPacket {
  int length;
  char data[1];
};
struct Packet {
  int length;
  char data[];
};

int level = 51;
int shade = 52;
namespace paint {
int shade = 53;
struct Brush {
  int level = 54;
  int width = 55;
  REAL void Stroke() { USE(this); }
};
}  // namespace paint

REAL void Names(Pipe* pipe, Chosen* chosen, Square* square, Diamond* diamond, Up* up) {
  USE(pipe);
  USE(chosen);
  USE(square->area());
  USE(diamond);
  USE(up);
}

REAL void Arrays(Grid* grid, OldPacket* old, Packet* packet, int i) {
  USE(grid);
  USE(old->length);
  USE(packet->length);
  USE(i);
}

int main() {
  Pipe pipe;
  Chosen chosen;
  Square square;
  Diamond diamond;
  Names(&pipe, &chosen, &square, &diamond, &diamond);
  paint::Brush().Stroke();

  Grid grid;
  struct {
    int length = 4;
    char data[8] = "abcd";
  } packet;
  for (int i = -1; i <= 3; ++i)
    Arrays(&grid, reinterpret_cast<OldPacket*>(&packet), reinterpret_cast<Packet*>(&packet), i);
  return level + shade + paint::shade == 0;
}
