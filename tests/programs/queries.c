// Runs its argument as SQL. It is linked with Debian's static SQLite, which has all of its symbols.
#include <sqlite3.h>
#include <stdio.h>

static int print_row(void* unused, int count, char** values, char** names) {
  for (int i = 0; i < count; i++) printf("%s%c", values[i], i + 1 < count ? '|' : '\n');
  return 0;
}

int main(int argc, char** argv) {
  sqlite3* database = NULL;
  if (argc != 2 || sqlite3_open(":memory:", &database) != SQLITE_OK) return 2;
  if (sqlite3_exec(database, argv[1], print_row, NULL, NULL) != SQLITE_OK) return 1;
  return sqlite3_close(database);
}
