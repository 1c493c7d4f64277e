// The two functions by which the OpenCL loader finds and starts the layer.
#include "layer.h"

#include <stddef.h>
#include <string.h>

cl_icd_dispatch next;
static cl_icd_dispatch own;

cl_int answer(const void* value, size_t size, size_t room, void* out, size_t* size_out) {
  if (out && room < size) return CL_INVALID_VALUE;
  if (out) memcpy(out, value, size);
  if (size_out) *size_out = size;
  return CL_SUCCESS;
}

EXPORTED cl_int clGetLayerInfo(cl_layer_info name, size_t room, void* out, size_t* size_out) {
  static const cl_layer_api_version kVersion = CL_LAYER_API_VERSION_100;
  static const char kName[] = "pmud device times";
  if (name == CL_LAYER_API_VERSION) return answer(&kVersion, sizeof kVersion, room, out, size_out);
  if (name == CL_LAYER_NAME) return answer(kName, sizeof kName, room, out, size_out);
  return CL_INVALID_VALUE;
}

EXPORTED cl_int clInitLayer(cl_uint count, const cl_icd_dispatch* target, cl_uint* count_out,
                            const cl_icd_dispatch** table_out) {
  const cl_uint most = sizeof own / sizeof(void*);
  const cl_uint needed = offsetof(cl_icd_dispatch, clEnqueueSVMUnmap) / sizeof(void*) + 1;
  // The last test refuses a second start. A layer that is listed twice would be its own next layer.
  if (!target || !count_out || !table_out || count < needed || next.clGetPlatformIDs)
    return CL_INVALID_VALUE;
  *count_out = count < most ? count : most;
  memcpy(&next, target, *count_out * sizeof(void*));
  own = next;
  profile_queues(&own);
  time_commands(&own);
  *table_out = &own;
  return CL_SUCCESS;
}
