// Names that the library's files share begin with libpmu_, so that a static link meets no clash.
#pragma once

#include <errno.h>

// Sets this thread's message and errno, and returns -code.
int libpmu_fail(int code, const char* format, ...) __attribute__((format(printf, 2, 3)));

// The number in a file of /proc or /sys.
long libpmu_read_setting(const char* path, long otherwise);
