# It runs inside the traced program, so it needs only libc and is never built with sanitizers.
add_library(pmud_opencl_layer MODULE layer.c queues.c timing.c)
target_compile_definitions(pmud_opencl_layer PRIVATE CL_TARGET_OPENCL_VERSION=300 _GNU_SOURCE)
target_compile_options(pmud_opencl_layer PRIVATE -Wall -Wextra -Wshadow -fvisibility=hidden)
# A driver may call back after the loader has let go of its layers.
target_link_options(pmud_opencl_layer PRIVATE -Wl,-z,nodelete)
target_link_libraries(pmud_opencl_layer PRIVATE OpenCL::Headers Threads::Threads)
