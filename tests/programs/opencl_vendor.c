// A mock of a vendor's library that is used without the loader. It takes IL, which Debian's PoCL
// does not, and its kernels do not point to their names.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <string.h>

static long objects[3][64];

cl_program clCreateProgramWithIL(cl_context context, const void* il, size_t length, cl_int* error) {
  return (cl_program)objects[0];
}

cl_int clCreateKernelsInProgram(cl_program program, cl_uint room, cl_kernel* kernels,
                                cl_uint* count) {
  for (cl_uint i = 0; i < room && i < 2; i++) kernels[i] = (cl_kernel)objects[1 + i];
  return CL_SUCCESS;
}

cl_int clGetKernelInfo(cl_kernel kernel, cl_kernel_info name, size_t room, void* out,
                       size_t* size) {
  static const char kName[] = "asked\x1b[2J";
  memcpy(out, kName, sizeof kName);
  return CL_SUCCESS;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint work_dim,
                              const size_t* offset, const size_t* global, const size_t* local,
                              cl_uint wait_count, const cl_event* wait_list, cl_event* event) {
  return kernel ? CL_SUCCESS : CL_INVALID_KERNEL;
}
