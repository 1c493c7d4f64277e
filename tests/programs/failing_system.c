// Preloaded into the daemon, for faults that a test cannot ask of the kernel.
//
//   KERNEL_RELEASE=6.11.0    what uname says
//   COUNTER_ERRNO=24         how a pinned counter fails to open on CPU 1
//   END_CALL_FAILS=1         the program that ends a call cannot be run
//   READ_CALLS_FAILS=1       no table of the kernel can be read in batches
//   FATAL_FILE=libx.so       a symbolizer is lost whenever it is handed a file of that name
#define _GNU_SOURCE
#include <bpf/bpf.h>
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#define ORIGINAL(function) ((__typeof__(function)*)dlsym(RTLD_NEXT, #function))

int uname(struct utsname* system) {
  const int result = ORIGINAL(uname)(system);
  const char* release = getenv("KERNEL_RELEASE");
  if (release) (void)snprintf(system->release, sizeof system->release, "%s", release);
  return result;
}

long syscall(long number, ...) {
  long words[6];
  va_list rest;
  va_start(rest, number);
  for (int i = 0; i < 6; i++) words[i] = va_arg(rest, long);
  va_end(rest);
  const char* code = getenv("COUNTER_ERRNO");
  if (code && number == SYS_perf_event_open && ((struct perf_event_attr*)words[0])->pinned &&
      (int)words[2] == 1) {
    errno = (int)strtol(code, NULL, 10);
    return -1;
  }
  return ORIGINAL(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

// The daemon passes descriptors to nobody else.
ssize_t sendmsg(int socket, const struct msghdr* message, int flags) {
  const char* name = getenv("FATAL_FILE");
  if (name && message->msg_controllen > 0 &&
      memmem(message->msg_iov->iov_base, message->msg_iov->iov_len, name, strlen(name))) {
    shutdown(socket, SHUT_RDWR);
  }
  return ORIGINAL(sendmsg)(socket, message, flags);
}

// The daemon's other programs take one word.
int bpf_prog_test_run_opts(int program, struct bpf_test_run_opts* options) {
  if (getenv("END_CALL_FAILS") && options->ctx_size_in > sizeof(long)) {
    errno = ENOMEM;
    return -ENOMEM;
  }
  return ORIGINAL(bpf_prog_test_run_opts)(program, options);
}

int bpf_map_lookup_batch(int map, void* resume_at, void* cursor, void* keys, void* values,
                         __u32* count, const struct bpf_map_batch_opts* options) {
  if (getenv("READ_CALLS_FAILS")) {
    errno = ENOMEM;
    return -ENOMEM;
  }
  return ORIGINAL(bpf_map_lookup_batch)(map, resume_at, cursor, keys, values, count, options);
}
