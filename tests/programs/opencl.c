// opencl JOB [ARGUMENT...]: uses OpenCL in the ways that the tests check, and prints what it saw.
// Built with LOADED, it gets the library from dlopen: $OPENCL_LIBRARY, or else the loader.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "program.h"

#ifdef LOADED
static void* library;
#define CL(name) ((__typeof__(name)*)dlsym(library, #name))
#else
#define CL(name) name
#endif
#define CHECK(call) check((call), __LINE__)

enum { kItems = 2048, kBytes = kItems * sizeof(int), kThreads = 4, kKernelsEach = 1100 };

static const char* const kNames[] = {"vadd", "twice", "zero"};
static const char* kSource[] = {"#define AT get_global_id(0) + 64 * get_global_id(1)\n",
                                "kernel void vadd(global int* a) { a[AT] += 3; }\nnot part of it",
                                "kernel void twice(global int* a) { a[AT] *= 2; }\nkernel void "
                                "zero(global int* a) { a[AT] = 0; }\n"};
static const size_t kLengths[] = {0, 48, 0};

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_mem buffer;

static void check(cl_int status, int line) {
  if (status == CL_SUCCESS) return;
  printf("error %d at line %d\n", status, line);
  exit(1);
}

static void open_device(void) {
  cl_platform_id platforms[8];
  cl_uint count = 0;
  CHECK(CL(clGetPlatformIDs)(8, platforms, &count));
  for (cl_uint i = 0; i < count && !device; i++)
    CL(clGetDeviceIDs)(platforms[i], CL_DEVICE_TYPE_CPU, 1, &device, NULL);
  cl_int status = 0;
  context = CL(clCreateContext)(NULL, 1, &device, NULL, NULL, &status);
  CHECK(status);
  queue = CL(clCreateCommandQueue)(context, device, 0, NULL);
  buffer = CL(clCreateBuffer)(context, CL_MEM_READ_WRITE, kBytes, NULL, NULL);
}

static void build(void) {
  open_device();
  program = CL(clCreateProgramWithSource)(context, 3, kSource, kLengths, NULL);
  CHECK(CL(clBuildProgram)(program, 0, NULL, "-DUNUSED=1 -w", NULL, NULL));
}

static cl_kernel with_buffer(cl_kernel kernel) {
  CHECK(CL(clSetKernelArg)(kernel, 0, sizeof(cl_mem), &buffer));
  return kernel;
}

static cl_kernel make(const char* name) {
  return with_buffer(CL(clCreateKernel)(program, name, NULL));
}

// The size tells the test which kernel it was.
static void launch(cl_command_queue on, cl_kernel kernel, size_t size, cl_event* event) {
  CHECK(CL(clEnqueueNDRangeKernel)(on, kernel, 1, NULL, &size, (size_t[]){1}, 0, NULL, event));
}

REAL void launch_shapes(cl_kernel vadd, cl_kernel twice) {
  cl_event event = NULL;
  CHECK(CL(clEnqueueNDRangeKernel)(queue, vadd, 2, NULL, (size_t[]){64, 32}, (size_t[]){8, 4}, 0,
                                   NULL, &event));
  printf("queue %p program %p event %p\n", (void*)queue, (void*)program, (void*)event);
  CHECK(CL(clWaitForEvents)(1, &event));
  CHECK(CL(clEnqueueNDRangeKernel)(queue, twice, 3, (size_t[]){4, 2, 0}, (size_t[]){16, 2, 1}, NULL,
                                   0, NULL, NULL));
  printf("refused %d\n",
         CL(clEnqueueNDRangeKernel)(queue, vadd, 0, NULL, NULL, NULL, 0, NULL, &event));
  CHECK(CL(clEnqueueTask)(queue, twice, 0, NULL, NULL));
}

static void compute(void) {
  build();
  int values[kItems];
  for (int i = 0; i < kItems; i++) values[i] = i;
  CHECK(CL(clEnqueueWriteBuffer)(queue, buffer, CL_TRUE, 0, kBytes, values, 0, NULL, NULL));
  cl_kernel vadd = make("vadd");
  launch_shapes(vadd, make("twice"));
  CHECK(CL(clEnqueueCopyBuffer)(queue, buffer, buffer, 0, 400, 100, 0, NULL, NULL));
  int* mapped =
      CL(clEnqueueMapBuffer)(queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, 64, 0, NULL, NULL, NULL);
  mapped[1] = 7;
  CHECK(CL(clEnqueueUnmapMemObject)(queue, buffer, mapped, 0, NULL, NULL));
  const size_t origin[3] = {0};
  CHECK(CL(clEnqueueReadBufferRect)(queue, buffer, CL_TRUE, origin, origin, (size_t[]){8, 3, 2}, 0,
                                    0, 0, 0, values, 0, NULL, NULL));
  CHECK(CL(clEnqueueReadBuffer)(queue, buffer, CL_FALSE, 0, kBytes, values, 0, NULL, NULL));
  CHECK(CL(clFinish)(queue));
  long sum = 0;
  for (int i = 0; i < kItems; i++) sum += (long)values[i] * (i + 1);
  printf("sum %ld\n", sum);
}

// From a file, in so many strings, with their lengths or without.
static void load_source(const char* path, long parts, int with_lengths) {
  open_device();
  FILE* file = fopen(path, "rb");
  if (!file || fseek(file, 0, SEEK_END)) abort();
  const size_t bytes = ftell(file);
  rewind(file);
  char** strings = calloc(parts, sizeof *strings);
  size_t* lengths = calloc(parts, sizeof *lengths);
  for (long i = 0; i < parts; i++) {
    lengths[i] = bytes * (i + 1) / parts - bytes * i / parts;
    strings[i] = calloc(lengths[i] + 2, 1);
    if (fread(strings[i], 1, lengths[i], file) != lengths[i]) abort();
    if (with_lengths) strings[i][lengths[i]] = '!';
  }
  cl_int status = 0;
  CL(clCreateProgramWithSource)
  (context, parts, (const char**)strings, with_lengths ? lengths : NULL, &status);
  CHECK(status);
}

static void reload_binary(const char* path) {
  build();
  size_t size = 0;
  CHECK(CL(clGetProgramInfo)(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
  unsigned char* binary = malloc(size);
  CHECK(CL(clGetProgramInfo)(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
  FILE* file = fopen(path, "wb");
  if (!file || fwrite(binary, 1, size, file) != size || fclose(file)) abort();
  program = CL(clCreateProgramWithBinary)(context, 1, &device, &size,
                                          (const unsigned char**)&binary, NULL, NULL);
  CHECK(CL(clBuildProgram)(program, 0, NULL, NULL, NULL, NULL));
}

// It asks for the names only afterwards, and prints them in the order of the launches.
static void launch_all(int asks_count) {
  cl_kernel kernels[8] = {0};
  cl_uint count = 0;
  CHECK(CL(clCreateKernelsInProgram)(program, 8, kernels, asks_count ? &count : NULL));
  kernels[3] = CL(clCloneKernel)(with_buffer(kernels[1]), NULL);
  for (int i = 0; i < 4; i++) launch(queue, with_buffer(kernels[i]), 1, NULL);
  CHECK(CL(clFinish)(queue));
  for (int i = 0; i < 4; i++) {
    char name[64];
    CHECK(CL(clGetKernelInfo)(kernels[i], CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL));
    puts(name);
    CHECK(CL(clReleaseKernel)(kernels[i]));
  }
}

// Launches kNames[i] with a size of i + 1. All threads' kernels exist at once, and then their
// handles are used again for others.
static void* churn(void* barrier) {
  cl_command_queue own = CL(clCreateCommandQueue)(context, device, 0, NULL);
  cl_kernel kernels[kKernelsEach];
  for (int i = 0; i < kKernelsEach; i++) kernels[i] = make(kNames[i % 3]);
  pthread_barrier_wait(barrier);
  for (int i = 0; i < kKernelsEach; i++) {
    CHECK(CL(clRetainKernel)(kernels[i]) | CL(clReleaseKernel)(kernels[i]));
    launch(own, kernels[i], i % 3 + 1, NULL);
    CHECK(CL(clFinish)(own) | CL(clReleaseKernel)(kernels[i]));
    cl_kernel next = make(kNames[(i + 1) % 3]);
    launch(own, next, (i + 1) % 3 + 1, NULL);
    CHECK(CL(clReleaseKernel)(next));
  }
  CHECK(CL(clFinish)(own));
  return NULL;
}

static void churn_in_threads(void) {
  build();
  // PoCL compiles a kernel at its first launch, and is not safe against two doing so at once.
  for (int i = 0; i < 3; i++) launch(queue, make(kNames[i]), i + 1, NULL);
  CHECK(CL(clFinish)(queue));
  pthread_barrier_t barrier;
  pthread_t threads[kThreads];
  pthread_barrier_init(&barrier, NULL, kThreads);
  for (int i = 0; i < kThreads; i++) pthread_create(&threads[i], NULL, churn, &barrier);
  for (int i = 0; i < kThreads; i++) pthread_join(threads[i], NULL);
}

static void launch_when_told(void) {
  build();
  cl_kernel early = make("vadd");
  puts("ready");
  getchar();
  launch(queue, early, 1, NULL);
  launch(queue, make("twice"), 2, NULL);
  CHECK(CL(clFinish)(queue));
}

// Prints all that a layer could give itself away by, and the times of the launches that have some.
static void profile(void) {
  build();
  const cl_queue_properties timed[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
  const cl_queue_properties plain[] = {CL_QUEUE_PROPERTIES, 0, 0};
  const cl_queue_properties* lists[] = {NULL, plain + 2, plain, timed, timed};
  for (int i = -1; i < 5; i++) {
    cl_command_queue own =
        i < 0 ? queue : CL(clCreateCommandQueueWithProperties)(context, device, lists[i], NULL);
    cl_queue_properties flags = 0;
    cl_queue_properties list[8] = {0};
    size_t size = 0;
    cl_event event = NULL;
    cl_ulong times[4] = {0};
    cl_int status = 0;
    CHECK(CL(clGetCommandQueueInfo)(own, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL));
    CHECK(CL(clGetCommandQueueInfo)(own, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size));
    launch(own, make("vadd"), kItems, &event);
    CHECK(CL(clWaitForEvents)(1, &event));
    for (int k = 0; k < 4; k++)
      status = CL(clGetEventProfilingInfo)(event, CL_PROFILING_COMMAND_QUEUED + k, sizeof *times,
                                           &times[k], NULL);
    printf("flags %lu, list of %zu: %lu %lu, status %d\n", flags, size, list[0], list[1], status);
    if (!status)
      (void)fprintf(stderr, "times %lu %lu %lu %lu\n", times[0], times[1], times[2], times[3]);
    CHECK(CL(clReleaseEvent)(event) | CL(clReleaseCommandQueue)(own));
  }
}

static void use_vendor(void) {
  static const char kIl[] = "\x03\x02\x23\x07\0\0 not really SPIR-V";
  program = CL(clCreateProgramWithIL)(NULL, kIl, sizeof kIl - 1, NULL);
  cl_kernel kernels[2];
  char name[64];
  CHECK(CL(clCreateKernelsInProgram)(program, 2, kernels, NULL));
  CHECK(CL(clGetKernelInfo)(kernels[1], CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL));
  for (int i = 0; i < 2; i++) launch(NULL, kernels[i], 5, NULL);
}

static int by_size(const void* a, const void* b) {
  return (int)(*(const long*)a - *(const long*)b);
}

// For the benchmark: for each line, prints the median nanoseconds of so many launches. They wait
// behind an event until all are enqueued, so that the device's threads do not disturb the host's.
static void time_launches(void) {
  enum { kBatch = 500 };
  build();
  cl_kernel kernel = make("vadd");
  puts("ready");
  for (char line[64]; fgets(line, sizeof line, stdin);) {
    const long count = strtol(line, NULL, 10) / kBatch * kBatch;
    long* times = calloc(count, sizeof *times);
    for (long first = 0; first < count; first += kBatch) {
      cl_event gate = CL(clCreateUserEvent)(context, NULL);
      CHECK(CL(clEnqueueBarrierWithWaitList)(queue, 1, &gate, NULL));
      for (long i = first; i < first + kBatch; i++) {
        struct timespec start;
        struct timespec end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        CHECK(CL(clEnqueueNDRangeKernel)(queue, kernel, 2, NULL, (size_t[]){8, 4}, (size_t[]){8, 4},
                                         0, NULL, NULL));
        clock_gettime(CLOCK_MONOTONIC, &end);
        times[i] = (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec;
      }
      CHECK(CL(clSetUserEventStatus)(gate, CL_COMPLETE) | CL(clFinish)(queue) |
            CL(clReleaseEvent)(gate));
    }
    qsort(times, count, sizeof *times, by_size);
    printf("%ld\n", times[count / 2]);
    free(times);
  }
}

int main(int argc, char** argv) {
  const char* job = argc > 1 ? argv[1] : "";
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
#ifdef LOADED
  const char* path = getenv("OPENCL_LIBRARY");
  library = dlopen(path ? path : "libOpenCL.so.1", RTLD_NOW);
#endif
  if (!strcmp(job, "compute")) compute();
  if (!strcmp(job, "source") && argc == 5)
    load_source(argv[2], strtol(argv[3], NULL, 0), argv[4][0] == 'y');
  if (!strcmp(job, "binary") && argc == 3) {
    reload_binary(argv[2]);
    launch_all(1);
  }
  if (!strcmp(job, "all")) {
    build();
    launch_all(1);
    launch_all(0);
  }
  if (!strcmp(job, "churn")) churn_in_threads();
  if (!strcmp(job, "wait")) launch_when_told();
  if (!strcmp(job, "profile")) profile();
  if (!strcmp(job, "vendor")) use_vendor();
  if (!strcmp(job, "time")) time_launches();
  return 0;
}
