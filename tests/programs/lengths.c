// Passes and returns lengths, each once as 3 and once as -1.
#include <stddef.h>
#include <string.h>

#include "program.h"

#define USE(x) __asm__ volatile("" ::"g"(x) : "memory")

// Enough that a wrong length finds memory to read.
static char memory[4 << 20];

REAL int receive(int fails, char* into) {
  if (fails) return -1;
  memcpy(into, "abcdef", 7);
  return 3;
}

REAL void takes(const char* text, int narrow, long wide, size_t size, const char** words,
                const size_t* sizes) {
  USE(text);
  USE(narrow);
  USE(wide);
  USE(size);
  USE(words);
  USE(sizes);
}

int main(void) {
  const char* words[] = {memory, memory + 1, memory + 2};
  for (int fails = 0; fails < 2; ++fails) {
    const int length = receive(fails, memory);
    const size_t sizes[] = {length, 1, (unsigned)length};
    takes(memory, length, length, length, words, sizes);
  }
}
