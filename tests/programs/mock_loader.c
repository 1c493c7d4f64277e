// A mock of an OpenCL loader that has no layers, as NVIDIA's has none. Its calls do nothing.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

static long object[64];

cl_program clCreateProgramWithIL(cl_context context, const void* il, size_t length, cl_int* error) {
  return (cl_program)object;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint work_dim,
                              const size_t* offset, const size_t* global, const size_t* local,
                              cl_uint wait_count, const cl_event* wait_list, cl_event* event) {
  return kernel ? CL_SUCCESS : CL_INVALID_KERNEL;
}
