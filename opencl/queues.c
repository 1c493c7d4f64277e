// Turns profiling on for every queue, and answers for those that did not ask as if it were off.
#include <pthread.h>
#include <search.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "layer.h"

enum { kMaxProperties = 64 };

// The properties that the program asked for, of a queue to which the layer has added profiling. A
// queue's events outlive it, so this is kept until its handle is reused.
struct queue {
  cl_command_queue handle;
  size_t property_count;  // with the final 0; none if there was no list
  cl_queue_properties properties[kMaxProperties];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void* changed_queues;  // a tsearch tree of struct queue, by handle

static int compare(const void* left, const void* right) {
  return memcmp(left, right, sizeof(cl_command_queue));
}

// `asked` is null for a queue that was made as the program wanted it.
static cl_command_queue remember(cl_command_queue handle, const struct queue* asked) {
  if (!handle) return NULL;
  struct queue* copy = asked ? malloc(sizeof *copy) : NULL;
  if (copy) {
    *copy = *asked;
    copy->handle = handle;
  }
  pthread_mutex_lock(&lock);
  struct queue** found = tfind(&handle, &changed_queues, compare);
  struct queue* earlier = found ? *found : NULL;
  if (earlier) tdelete(&handle, &changed_queues, compare);
  if (copy && !tsearch(copy, &changed_queues, compare)) free(copy);
  pthread_mutex_unlock(&lock);
  free(earlier);
  return handle;
}

static bool was_changed(cl_command_queue handle, struct queue* asked) {
  pthread_mutex_lock(&lock);
  struct queue** found = tfind(&handle, &changed_queues, compare);
  if (found && asked) *asked = **found;
  pthread_mutex_unlock(&lock);
  return found;
}

// Whatever fails with profiling is tried again without, so that the program gets its own error.
static cl_command_queue create(cl_context context, cl_device_id device,
                               cl_command_queue_properties flags, cl_int* error) {
  if (!(flags & CL_QUEUE_PROFILING_ENABLE)) {
    cl_command_queue made =
        next.clCreateCommandQueue(context, device, flags | CL_QUEUE_PROFILING_ENABLE, error);
    if (made) return remember(made, &(struct queue){0});
  }
  return remember(next.clCreateCommandQueue(context, device, flags, error), NULL);
}

// Copies `list` to `asked`, and to `changed` with profiling added. Returns false if the list should
// stay as it is.
static bool add_profiling(const cl_queue_properties* list, struct queue* asked,
                          cl_queue_properties* changed) {
  size_t count = 0;
  size_t flags_at = 0;
  for (; list && list[count]; count += 2) {
    // There must be room for this pair, for the one that may be added, and for the final 0.
    if (count + 5 > kMaxProperties) return false;
    if (list[count] == CL_QUEUE_PROPERTIES) flags_at = count + 1;
  }
  if (list) {
    asked->property_count = count + 1;
    memcpy(asked->properties, list, count * sizeof *list);
    memcpy(changed, list, count * sizeof *list);
  }
  if (!flags_at) {
    changed[count] = CL_QUEUE_PROPERTIES;
    flags_at = count + 1;
  }
  if (changed[flags_at] & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE)) return false;
  changed[flags_at] |= CL_QUEUE_PROFILING_ENABLE;
  return true;
}

static cl_command_queue create_with_properties(cl_context context, cl_device_id device,
                                               const cl_queue_properties* list, cl_int* error) {
  struct queue asked = {0};
  cl_queue_properties changed[kMaxProperties] = {0};
  if (add_profiling(list, &asked, changed)) {
    cl_command_queue made =
        next.clCreateCommandQueueWithProperties(context, device, changed, error);
    if (made) return remember(made, &asked);
  }
  return remember(next.clCreateCommandQueueWithProperties(context, device, list, error), NULL);
}

static cl_int get_queue_info(cl_command_queue queue, cl_command_queue_info name, size_t room,
                             void* out, size_t* size_out) {
  struct queue asked;
  if (!was_changed(queue, &asked))
    return next.clGetCommandQueueInfo(queue, name, room, out, size_out);
  if (name == CL_QUEUE_PROPERTIES_ARRAY) {
    // A driver before OpenCL 3.0 has no such list.
    size_t size = 0;
    const cl_int status = next.clGetCommandQueueInfo(queue, name, 0, NULL, &size);
    if (status != CL_SUCCESS) return status;
    return answer(asked.properties, asked.property_count * sizeof *asked.properties, room, out,
                  size_out);
  }
  const cl_int status = next.clGetCommandQueueInfo(queue, name, room, out, size_out);
  if (status == CL_SUCCESS && name == CL_QUEUE_PROPERTIES && out)
    *(cl_command_queue_properties*)out &= ~(cl_command_queue_properties)CL_QUEUE_PROFILING_ENABLE;
  return status;
}

static cl_int get_profiling_info(cl_event event, cl_profiling_info name, size_t room, void* out,
                                 size_t* size_out) {
  cl_command_queue queue = NULL;
  if (next.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &queue, NULL) ==
          CL_SUCCESS &&
      was_changed(queue, NULL)) {
    return CL_PROFILING_INFO_NOT_AVAILABLE;
  }
  return next.clGetEventProfilingInfo(event, name, room, out, size_out);
}

void profile_queues(cl_icd_dispatch* table) {
  table->clCreateCommandQueue = create;
  table->clCreateCommandQueueWithProperties = create_with_properties;
  table->clGetCommandQueueInfo = get_queue_info;
  table->clGetEventProfilingInfo = get_profiling_info;
}
