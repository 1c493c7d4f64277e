// Runs its argument as SQL, or else each line of stdin. Unlike recent builds of the sqlite3 shell,
// it uses the shared library.
#include <stdio.h>

// The root that arm64's programs are built against has no sqlite3.h.
int sqlite3_open_v2(const char* name, void** database, int flags, const char* file_system);
int sqlite3_exec(void* database, const char* sql, int (*on_row)(void*, int, char**, char**),
                 void* context, char** error);

enum { kReadWrite = 2 };

static int print_row(void* unused, int count, char** values, char** names) {
  for (int i = 0; i < count; i++) puts(values[i]);
  return 0;
}

int main(int argc, char** argv) {
  void* database = NULL;
  if (sqlite3_open_v2(":memory:", &database, kReadWrite, NULL) != 0) return 2;
  if (argc > 1) return sqlite3_exec(database, argv[1], print_row, NULL, NULL);
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  for (char line[512]; fgets(line, sizeof line, stdin);) {
    if (sqlite3_exec(database, line, print_row, NULL, NULL) != 0) return 1;
  }
  return 0;
}
