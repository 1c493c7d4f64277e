// A program that has its own copy of its library's variables. With -DLIBRARY it is that library.
#include "program.h"

struct limits {
  int least, most;
};

#ifdef LIBRARY
int level = 1;
struct limits limits = {2, 3};

REAL int is_allowed(void) { return level >= limits.least && level <= limits.most; }
#else
extern int level;
extern struct limits limits;
int is_allowed(void);

// The linker discards it, and leaves the address 0 in its debug info.
int never_used = 9;

int main(void) {
  level = 5;
  limits.most = 7;
  return !is_allowed();
}
#endif
