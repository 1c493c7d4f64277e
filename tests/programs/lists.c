// Passes arrays of pointers to strings and to buffers.
#include <fcntl.h>
#include <sys/mman.h>

#include "program.h"

REAL void takes(long count, const char** parts, const size_t* lengths) { KEEP_FRAME(); }

int main(int argc, char** argv) {
  // None of a file that has only been mapped is resident here.
  const char* untouched = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, open(argv[0], O_RDONLY), 0);
  const char* parts[] = {"one", NULL, "", "t\0wo", untouched + 1};
  takes(5, parts, (size_t[]){0, 0, 0, 4, 3});
  takes(1, parts, NULL);
  takes(0, parts, NULL);
  takes(2, NULL, NULL);
  return argc < 1;
}
