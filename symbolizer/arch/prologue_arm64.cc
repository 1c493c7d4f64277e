// Runs a function's instructions on symbols in place of values, to see where its arguments go and
// where its frame is.
#include <algorithm>
#include <array>
#include <set>

#include "symbolizer/arch/decoding_arm64.h"
#include "symbolizer/arch/instruction.h"
#include "symbolizer/arch/prologue.h"

namespace pmud {
namespace {

using Source = Spill::Source;
using Flow = Instruction::Flow;

constexpr int64_t kWordBytes = 8;
constexpr uint32_t kLink = 30;
constexpr uint32_t kLastScratch = 18;

// What a register holds: the low `bytes` of something that the call brought, or a frame address.
struct Content {
  Source source = Source::kUnknown;
  int64_t origin = 0;
  int64_t bytes = 0;
  std::optional<int64_t> cfa_offset;
};

// A load or a store of one register or two, at a base register and a number.
struct Transfer {
  int count = 1;
  int64_t bytes = 0;
  int64_t offset = 0;
  std::optional<int64_t> base_change;
  bool loads = false;
};

std::optional<Transfer> TransferOf(Word word) {
  Transfer out;
  uint32_t mode = 0;  // 1 changes the base afterwards, and 3 beforehand
  if (word.Is(0x3a000000, 0x28000000)) {
    out = {2, word.Has(26) ? 4 << word.Field(30, 2) : 4 << word.Field(31, 1), 0, {}, word.Has(22)};
    out.offset = word.Signed(15, 7) * out.bytes;
    mode = word.Field(23, 2);
  } else if (word.Is(0x3b000000, 0x39000000) || word.Is(0x3b200000, 0x38000000)) {
    const bool is_whole_vector = word.Has(26) && word.Has(23);
    out.bytes = is_whole_vector ? 16 : 1 << word.Field(30, 2);
    out.loads = word.Has(22) || (word.Has(23) && !is_whole_vector);
    out.offset = word.Has(24) ? word.Field(10, 12) * out.bytes : word.Signed(12, 9);
    mode = word.Has(24) ? 0 : word.Field(10, 2);
  } else {
    return std::nullopt;
  }
  if (mode % 2 == 1) out.base_change = out.offset;
  if (mode == 1) out.offset = 0;
  return out;
}

class Machine {
 public:
  Machine() {
    for (uint32_t reg = 0; reg < kSpOrZero; ++reg) {
      // x8 has the address of a large result.
      if (reg <= ArgumentRegisters(false).size() || reg >= kRegisters.fp)
        registers_[reg] = {Source::kRegister, reg, kWordBytes};
    }
    registers_[kSpOrZero].cfa_offset = 0;
  }

  void Run(Word word) {
    if (const std::optional<Transfer> transfer = TransferOf(word)) return Move(word, *transfer);
    Content result;
    if (const std::optional<int64_t> addend = word.Addend()) {
      if (const auto from = registers_[word.rn()].cfa_offset) result.cfa_offset = *from + *addend;
    } else if (word.Is(0x7fe0ffe0, 0x2a0003e0) && word.rm() != kSpOrZero) {  // mov
      result = Narrowed(word.rm(), word.Has(31) ? kWordBytes : 4);
    } else if (word.Is(0xffff0000, 0x12000000) && word.Field(10, 3) % 7 == 0) {  // and 1 or 0xff
      result = Narrowed(word.rn(), word.Field(10, 6) / 8 + 1);
    } else if (!word.computes_with_number() && !word.computes_with_registers() &&
               !(word.uses_memory() && !word.Has(26) && word.Field(22, 2) != 0) &&
               !word.Is(0x5f20fc00, 0x1e200000) && !word.Is(0xfff00000, 0xd5300000)) {
      return;  // it writes no general register
    }
    if (word.rd() != kSpOrZero || word.may_write_sp()) registers_[word.rd()] = result;
  }

  void Call() {
    std::fill_n(registers_.begin(), kLastScratch + 1, Content());
    registers_[kLink] = {};
  }

  std::optional<FrameShape> Shape() const {
    const uint32_t base = registers_[kSpOrZero].cfa_offset ? kRegisters.sp : kRegisters.fp;
    if (!registers_[base].cfa_offset) return std::nullopt;
    FrameShape shape{base, -*registers_[base].cfa_offset};
    for (const auto& [reg, place] :
         {std::pair(kLink, &shape.return_address), {kRegisters.fp, &shape.frame_pointer}}) {
      const auto is_it = [reg = reg](const auto& own) {
        return own.source == Source::kRegister && own.origin == reg && own.bytes == kWordBytes;
      };
      if (is_it(registers_[reg])) continue;
      const auto saved = std::find_if(spills_.begin(), spills_.end(), is_it);
      if (saved == spills_.end()) return std::nullopt;
      *place = saved->cfa_offset;
    }
    return shape;
  }

  const std::vector<Spill>& spills() const { return spills_; }

 private:
  Content Narrowed(uint32_t reg, int64_t bytes) const {
    Content content = reg == kSpOrZero ? Content() : registers_[reg];
    content.bytes = std::min(content.bytes, bytes);
    return content;
  }

  // What the last store put there.
  Content Reload(int64_t offset, int64_t bytes) const {
    if (offset >= 0) return {Source::kCallersStack, offset, bytes};
    for (auto spill = spills_.rbegin(); spill != spills_.rend(); ++spill) {
      if (spill->cfa_offset == offset)
        return {spill->source, spill->origin, std::min(spill->bytes, bytes)};
      if (spill->cfa_offset < offset + bytes && offset < spill->cfa_offset + spill->bytes) break;
    }
    return {};
  }

  void Move(Word word, const Transfer& transfer) {
    constexpr size_t kMaxSpills = 512;
    const std::optional<int64_t> base = registers_[word.rn()].cfa_offset;
    const bool is_vector = word.Has(26);
    for (int i = 0; i < transfer.count; ++i) {
      const uint32_t reg = i == 0 ? word.rd() : word.Field(10, 5);
      const int64_t at = base.value_or(0) + transfer.offset + i * transfer.bytes;
      if (transfer.loads && !is_vector && reg != kSpOrZero) {
        registers_[reg] = base ? Reload(at, transfer.bytes) : Content();
      } else if (!transfer.loads && base && spills_.size() < kMaxSpills) {
        const Content stored = is_vector ? Content{Source::kVectorRegister, 0, transfer.bytes}
                                         : Narrowed(reg, transfer.bytes);
        if (stored.bytes > 0) spills_.push_back({at, stored.bytes, stored.source, stored.origin});
        if (stored.bytes < transfer.bytes)
          spills_.push_back({at + stored.bytes, transfer.bytes - stored.bytes});
      }
    }
    if (transfer.base_change)
      registers_[word.rn()] = {.cfa_offset =
                                   base ? std::optional(*base + *transfer.base_change) : base};
  }

  std::array<Content, 32> registers_;
  std::vector<Spill> spills_;  // in the order of the stores
};

}  // namespace

std::vector<Spill> FindSpills(std::string_view code) {
  constexpr uint64_t kMaxBytes = 1024;
  Machine machine;
  for (uint64_t at = 0; at < std::min<uint64_t>(kMaxBytes, code.size()); at += kInstructionBytes) {
    const std::optional<Instruction> instruction = DecodeFlow(code.substr(at), at);
    if (!instruction || instruction->flow != Flow::kNext) break;
    machine.Run(*Word::At(code, at));
  }
  return machine.spills();
}

std::span<const uint32_t> MicrosoftArgumentRegisters() { return {}; }
bool LooksLikeMicrosoftCode(std::string_view /*code*/) { return false; }

FrameShape PlainFrame(int64_t bytes) {
  return {kRegisters.sp, bytes, bytes > 0 ? std::optional(-bytes) : std::nullopt};
}

// A compiler keeps the frame the same on every path to an instruction, so any one path will do.
std::optional<FrameShape> FrameShapeAt(std::string_view code, uint64_t offset) {
  constexpr size_t kMaxInstructions = 16'384;
  std::set<uint64_t> seen;
  std::vector<std::pair<uint64_t, Machine>> paths(1);
  while (!paths.empty()) {
    auto [at, machine] = std::move(paths.back());
    paths.pop_back();
    for (; at < code.size() && seen.size() < kMaxInstructions && seen.insert(at).second;
         at += kInstructionBytes) {
      const std::optional<Instruction> instruction = DecodeFlow(code.substr(at), at);
      if (!instruction) break;
      // An offset inside a call stands for its return address.
      if (instruction->flow == Flow::kCall && offset != at) machine.Call();
      if (offset - at < kInstructionBytes) return machine.Shape();
      if (instruction->flow == Flow::kNext) machine.Run(*Word::At(code, at));
      if (instruction->flow == Flow::kNext || instruction->flow == Flow::kCall) continue;
      if (instruction->flow != Flow::kJump) break;
      paths.emplace_back(*instruction->target, machine);
      if (Decode(code.substr(at), at)->taken_when == Instruction::kAlways) break;
    }
  }
  return std::nullopt;
}

}  // namespace pmud
