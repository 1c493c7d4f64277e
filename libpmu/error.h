// Reports failures, for pmu_last_error.
//
// Names that the library's files share begin with libpmu_, so that a static link meets no clash.
#pragma once

#include <errno.h>

// Sets this thread's message and errno, and returns -code.
int libpmu_fail(int code, const char* format, ...) __attribute__((format(printf, 2, 3)));

// Returns the number in a file of /proc or /sys, or `otherwise` if the file cannot be read.
long libpmu_read_setting(const char* path, long otherwise);
