#include "symbolizer/arch/atomic_sequences.h"

namespace pmud {

// An atomic operation is a single instruction here.
bool IsInAtomicSequence(std::string_view /*code*/, size_t /*at*/) { return false; }

}  // namespace pmud
