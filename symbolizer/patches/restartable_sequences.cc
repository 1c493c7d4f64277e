#include "symbolizer/patches/restartable_sequences.h"

#include <gelf.h>
#include <linux/rseq.h>

#include <algorithm>

namespace pmud {

RestartableSequences::RestartableSequences(const ElfFile& file, Relocations& relocations) {
  constexpr size_t kSignatureBytes = 4;
  GElf_Shdr section{};
  if (gelf_getshdr(file.FindSection("__rseq_cs"), &section) == nullptr) return;
  for (size_t at = 0; at + sizeof(rseq_cs) <= section.sh_size; at += sizeof(rseq_cs)) {
    const Address entry = section.sh_addr + at;
    const auto start = relocations.PointerAt(entry + offsetof(rseq_cs, start_ip));
    const auto bytes = relocations.PointerAt(entry + offsetof(rseq_cs, post_commit_offset));
    const auto abort = relocations.PointerAt(entry + offsetof(rseq_cs, abort_ip));
    if (!start || !bytes || !abort) break;
    extents_.push_back({*start, *start + *bytes});
    if (*abort >= kSignatureBytes) extents_.push_back({*abort - kSignatureBytes, *abort});
  }
  std::ranges::sort(extents_, {}, &Extent::start);
  for (size_t i = 1; i < extents_.size(); ++i)
    extents_[i].end = std::max(extents_[i].end, extents_[i - 1].end);
}

bool RestartableSequences::Overlap(Extent code) const {
  const auto next = std::ranges::upper_bound(extents_, code.start, {}, &Extent::end);
  return next != extents_.end() && next->start < code.end;
}

}  // namespace pmud
