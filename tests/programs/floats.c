// Passes and returns floats in vector registers.
#include <stdio.h>

#include "program.h"

struct point {
  float x;
  float y;
};

REAL double scale(int times, double value, float offset) { return times * value + offset; }
REAL float halve(float value) { return value / 2; }
REAL float area(struct point corner) { return corner.x * corner.y; }

// The last one comes on the stack.
REAL double ninth(double a, double b, double c, double d, double e, double f, double g, double h,
                  double i) {
  return a + b + c + d + e + f + g + h + i;
}

int main(void) {
  double sum = 0;
  for (int times = 1; times <= 3; times++) sum += scale(times, 1.5 * times, 0.25F);
  sum += halve(-5);
  sum += area((struct point){2.5F, 4});
  sum += ninth(1, 2, 3, 4, 5, 6, 7, 8, 9.5);
  printf("%g\n", sum);
  return 0;
}
