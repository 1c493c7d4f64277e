// The layer behind `pmuclient opencl --device-time`. The loader puts it between a program and its
// driver, where it turns profiling on, hides that it has, and reports each command's times.
//
// It reports by calling two empty functions, which pmuclient probes. So the times are in the trace
// and its recording like any other values, and without pmuclient they go nowhere.
#pragma once

#include <CL/cl_layer.h>

#define EXPORTED __attribute__((visibility("default")))

// The functions of the next layer, or of the driver.
extern cl_icd_dispatch next;

// Returns `value` to the caller in the way that every clGet...Info function does.
cl_int answer(const void* value, size_t size, size_t room, void* out, size_t* size_out);

// Each of these puts its own functions into the table.
void profile_queues(cl_icd_dispatch* table);
void time_commands(cl_icd_dispatch* table);
