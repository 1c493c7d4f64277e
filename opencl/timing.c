// Gives each launch and transfer an event, and reports its times once it has ended.
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "layer.h"

// pmuclient probes this. It is called within the call that enqueued the command, on its thread.
EXPORTED __attribute__((noinline)) void pmud_opencl_enqueued(uint64_t id) {
  __asm__ volatile("nop" : : "r"(id) : "memory");
}

// pmuclient probes this too. It may be called on any thread. The times are the device's, and are
// all 0 if it has none.
EXPORTED __attribute__((noinline)) void pmud_opencl_ran(uint64_t id, uint64_t queued,
                                                        uint64_t submitted, uint64_t start,
                                                        uint64_t end) {
  __asm__ volatile("nop" : : "r"(id), "r"(queued), "r"(submitted), "r"(start), "r"(end) : "memory");
}

static atomic_uintptr_t last_id;
static atomic_long unreported;
static pid_t owner;

static void report(cl_event event, cl_int status, void* id) {
  cl_ulong times[4];
  for (cl_uint i = 0; i < 4 && status == CL_COMPLETE; i++)
    status = next.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_QUEUED + i, sizeof *times,
                                          &times[i], NULL);
  if (status == CL_SUCCESS) {
    pmud_opencl_ran((uintptr_t)id, times[0], times[1], times[2], times[3]);
  } else {
    pmud_opencl_ran((uintptr_t)id, 0, 0, 0, 0);
  }
  unreported--;
}

// A driver may call back only after clFinish has returned, by when the program may be exiting.
static void await_reports(void) {
  enum { kMaxWaitMs = 100 };
  for (int ms = 0; unreported > 0 && ms < kMaxWaitMs && getpid() == owner; ms++) {
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
  }
}

// Has the driver call `report` when the command ends. `asked` is where the program wanted the
// command's event. If it wanted none, the event is `own`.
static cl_int watch(cl_int status, const cl_event* asked, cl_event own) {
  if (status != CL_SUCCESS) return status;
  const uintptr_t id = ++last_id;
  // The handler is registered this late so that it runs before those of the driver.
  if (id == 1) {
    owner = getpid();
    (void)atexit(await_reports);
  }
  unreported++;
  pmud_opencl_enqueued(id);
  if (next.clSetEventCallback(asked ? *asked : own, CL_COMPLETE, report, (void*)id) != CL_SUCCESS)
    report(NULL, CL_INVALID_EVENT, (void*)id);
  if (!asked) next.clReleaseEvent(own);
  return status;
}

// Defines timed_NAME. Every such function takes a queue first, and three parameters about events
// last.
#define UNWRAP(...) __VA_ARGS__
#define TIMED(name, parameters, arguments)                                                  \
  static cl_int timed_##name(cl_command_queue queue, UNWRAP parameters, cl_uint wait_count, \
                             const cl_event* wait_list, cl_event* event) {                  \
    cl_event own = NULL;                                                                    \
    const cl_int status =                                                                   \
        next.name(queue, UNWRAP arguments, wait_count, wait_list, event ? event : &own);    \
    return watch(status, event, own);                                                       \
  }

typedef const size_t* sizes;

// clang-format off
TIMED(clEnqueueNDRangeKernel, (cl_kernel a, cl_uint b, sizes c, sizes d, sizes e), (a, b, c, d, e))
TIMED(clEnqueueTask, (cl_kernel a), (a))
TIMED(clEnqueueReadBuffer, (cl_mem a, cl_bool b, size_t c, size_t d, void* e), (a, b, c, d, e))
TIMED(clEnqueueWriteBuffer,
      (cl_mem a, cl_bool b, size_t c, size_t d, const void* e), (a, b, c, d, e))
TIMED(clEnqueueCopyBuffer, (cl_mem a, cl_mem b, size_t c, size_t d, size_t e), (a, b, c, d, e))
TIMED(clEnqueueFillBuffer, (cl_mem a, const void* b, size_t c, size_t d, size_t e), (a, b, c, d, e))
TIMED(clEnqueueReadBufferRect,
      (cl_mem a, cl_bool b, sizes c, sizes d, sizes e, size_t f, size_t g, size_t h, size_t i,
       void* j), (a, b, c, d, e, f, g, h, i, j))
TIMED(clEnqueueWriteBufferRect,
      (cl_mem a, cl_bool b, sizes c, sizes d, sizes e, size_t f, size_t g, size_t h, size_t i,
       const void* j), (a, b, c, d, e, f, g, h, i, j))
TIMED(clEnqueueCopyBufferRect,
      (cl_mem a, cl_mem b, sizes c, sizes d, sizes e, size_t f, size_t g, size_t h, size_t i),
      (a, b, c, d, e, f, g, h, i))
TIMED(clEnqueueUnmapMemObject, (cl_mem a, void* b), (a, b))
TIMED(clEnqueueSVMMemcpy, (cl_bool a, void* b, const void* c, size_t d), (a, b, c, d))
// clang-format on

static void* timed_map(cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags,
                       size_t offset, size_t size, cl_uint wait_count, const cl_event* wait_list,
                       cl_event* event, cl_int* error) {
  cl_event own = NULL;
  cl_int status = CL_SUCCESS;
  void* mapped = next.clEnqueueMapBuffer(queue, buffer, blocking, flags, offset, size, wait_count,
                                         wait_list, event ? event : &own, &status);
  watch(status, event, own);
  if (error) *error = status;
  return mapped;
}

void time_commands(cl_icd_dispatch* table) {
#define USE(name) table->name = timed_##name
  USE(clEnqueueNDRangeKernel);
  USE(clEnqueueTask);
  USE(clEnqueueReadBuffer);
  USE(clEnqueueWriteBuffer);
  USE(clEnqueueCopyBuffer);
  USE(clEnqueueFillBuffer);
  USE(clEnqueueReadBufferRect);
  USE(clEnqueueWriteBufferRect);
  USE(clEnqueueCopyBufferRect);
  USE(clEnqueueUnmapMemObject);
  USE(clEnqueueSVMMemcpy);
  table->clEnqueueMapBuffer = timed_map;
}
