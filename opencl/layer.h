// The layer behind `pmuclient opencl --device-time`. The loader puts it between a program and its
// driver, where it turns profiling on, hides that it has, and reports each command's times.
//
// It reports by calling two empty functions, which pmuclient probes. So the times are in the trace
// and its recording like any other values, and without pmuclient they go nowhere.
#pragma once

#include <CL/cl_layer.h>

#define EXPORTED __attribute__((visibility("default")))

// The next layer, or the driver.
extern cl_icd_dispatch next;

// As every clGet...Info does.
cl_int answer(const void* value, size_t size, size_t room, void* out, size_t* size_out);

// Each puts its own functions into the table.
void profile_queues(cl_icd_dispatch* table);
void time_commands(cl_icd_dispatch* table);
