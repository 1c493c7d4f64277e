// One of its functions is linked 256 MB from the others, which no branch of arm64 can span.
#include <stdio.h>

#include "program.h"

REAL long is_near(long n) { return n + 1; }
__attribute__((section(".far"))) REAL long is_far(long n) { return n + 2; }

int main(void) { return printf("%ld\n", is_near(1) + is_far(1)) < 0; }
