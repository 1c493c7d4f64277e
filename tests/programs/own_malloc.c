// An allocator of the program's own. It puts a header before each block, and gets its memory from
// glibc, so that one allocation is two calls with two addresses.
#include <errno.h>
#include <stdint.h>
#include <string.h>

void* __libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void* block);

struct header {
  void* start;
  size_t bytes;
};

void* memalign(size_t alignment, size_t bytes) {
  if (bytes > PTRDIFF_MAX / 2) return NULL;
  const size_t before = alignment > sizeof(struct header) ? alignment : sizeof(struct header);
  char* start = __libc_memalign(before, before + bytes);
  if (start == NULL) return NULL;
  ((struct header*)(start + before))[-1] = (struct header){start, bytes};
  return start + before;
}

void* malloc(size_t bytes) { return memalign(1, bytes); }

void* aligned_alloc(size_t alignment, size_t bytes) { return memalign(alignment, bytes); }

int posix_memalign(void** block, size_t alignment, size_t bytes) {
  if (alignment % sizeof(void*) != 0) return EINVAL;
  *block = memalign(alignment, bytes);
  return *block != NULL ? 0 : ENOMEM;
}

void free(void* block) {
  if (block != NULL) __libc_free(((struct header*)block)[-1].start);
}

void* calloc(size_t count, size_t each) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, each, &bytes)) return NULL;
  void* block = malloc(bytes);
  return block != NULL ? memset(block, 0, bytes) : NULL;
}

void* realloc(void* old, size_t bytes) {
  void* block = malloc(bytes);
  if (block == NULL || old == NULL) return block;
  const size_t old_bytes = ((struct header*)old)[-1].bytes;
  memcpy(block, old, old_bytes < bytes ? old_bytes : bytes);
  free(old);
  return block;
}
