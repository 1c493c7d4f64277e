// The few of the kernel's types that the BPF programs use, as a BTF file of their own.
//
// libbpf reads and searches all of the kernel's 150,000 types at each load, which takes longer than
// the rest of attaching. This does that once, and later loads get the small file.
#pragma once

#include "common/os/fd.h"
#include "common/result.h"

struct btf;

namespace pmud {

// The kernel's structs that have the name of one in `wanted`, with all that they embed.
Result<Fd> ExtractKernelTypes(const btf& wanted);

}  // namespace pmud
