// subject [CALLS [FILE]]: main calls order, which calls price. It then waits until FILE exists, and
// prints what it has inherited.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct item {
  int count;
  const char* name;
};

__attribute__((noipa)) long price(const struct item* item) {
  return item->count * (long)strlen(item->name);
}

__attribute__((noipa)) long order(int count) {
  const struct item item = {count, "茶葉"};
  return price(&item) + 1;
}

int main(int argc, char** argv, char** environment) {
  const long calls = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
  long sum = 0;
  for (int i = 1; i <= calls; ++i) sum += order(i);
  while (argc > 2 && access(argv[2], F_OK) != 0) usleep(10000);
  (void)fprintf(stderr, "sum %ld\n", sum);
  for (; *environment != NULL; ++environment) (void)fprintf(stderr, "has %s\n", *environment);
  return 0;
}
