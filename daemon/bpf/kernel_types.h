// Copies the few kernel types that the BPF programs use into a BTF file of their own.
//
// At each load, libbpf would read and search all of the kernel's 150,000 types, which takes longer
// than the rest of attaching. This does that once, and every load is then given the small file.
#pragma once

#include "common/os/fd.h"
#include "common/result.h"

struct btf;

namespace pmud {

// Returns a file with each of the kernel's structs that is named like one in `wanted`, and with all
// the types that those embed.
Result<Fd> ExtractKernelTypes(const btf& wanted);

}  // namespace pmud
