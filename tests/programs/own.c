// A malloc to preload. It passes each call on to glibc's.
#include <stddef.h>

void* __libc_malloc(size_t bytes);

void* malloc(size_t bytes) { return __libc_malloc(bytes); }
