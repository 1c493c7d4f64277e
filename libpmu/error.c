#include "error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "libpmu.h"

static _Thread_local char message[384];

const char* pmu_last_error(void) { return message; }

int libpmu_fail(int code, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  errno = code;
  return -code;
}

long libpmu_read_setting(const char* path, long otherwise) {
  FILE* file = fopen(path, "re");
  if (!file) return otherwise;
  char text[32];
  const long value = fgets(text, sizeof text, file) ? strtol(text, NULL, 0) : otherwise;
  (void)fclose(file);
  return value;
}
