#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <cstring>

#include "abi/agent.h"
#include "common/bytes.h"
#include "symbolizer/patches/stub_writer.h"

namespace pmud {
namespace {

using namespace std::string_view_literals;

// Those that end in "N" are followed by a number of 32 bits.
constexpr auto kJumpN = "\xe9"sv;
constexpr auto kShortJumpOpcode = "\xeb"sv;
constexpr auto kPushN = "\x68"sv;
constexpr auto kCallThroughN = "\xff\x15"sv;                       // call *N(%rip)
constexpr auto kSkipRedZone = "\x48\x8d\x64\x24\x80"sv;            // lea -128(%rsp),%rsp
constexpr auto kRestoreSp = "\x48\x8d\xa4\x24\x88\x00\x00\x00"sv;  // lea 136(%rsp),%rsp
constexpr auto kPushRaxTwice = "\x50\x50"sv;
constexpr auto kLeaRaxN = "\x48\x8d\x05"sv;                     // lea N(%rip),%rax
constexpr auto kStoreRaxAndPop = "\x48\x89\x44\x24\x08\x58"sv;  // mov %rax,8(%rsp); pop %rax

std::string JumpBetween(Address from, Address to) {
  std::string jump(kJumpN);
  AppendBytes(jump, static_cast<uint32_t>(to - (from + PMUD_JUMP_BYTES)));
  return jump;
}

class StubWriter {
 public:
  StubWriter(const ElfFile& file, CodeMap& code, const HooksByAddress& hooks, sym::Patches& patches)
      : file_(file),
        code_(code),
        hooks_(hooks),
        patches_(patches),
        out_(*patches.mutable_stubs()) {}

  void Write(const WindowsByStart& windows) {
    if (windows.empty()) return;
    patches_.set_lowest_address(UINT64_MAX);
    for (const auto& [start, window] : windows) {
      if (!window.is_padding) WriteWindow(window);
    }
    boost::disjoint_sets_with_storage<> clusters(patches_.windows_size());
    for (const Jump& jump : jumps_) {
      const Copy* copy = CopyToJumpTo(jump.destination, windows);
      if (copy == nullptr) {
        ReferToFile(jump.place, jump.place + sizeof(int32_t), jump.destination);
        continue;
      }
      SetDistance(jump.place, jump.place + sizeof(int32_t), copy->address);
      clusters.union_set(jump.window, copy->window);
    }
    JoinHops(windows, clusters);
    NumberClusters(clusters);
  }

 private:
  // In these two, `window` is an index into the patches' windows.
  struct Copy {
    Address address = 0;
    size_t window = 0;
  };
  struct Jump {
    size_t place = 0;  // of its distance
    Address destination = 0;
    size_t window = 0;
  };

  // A jump to a displaced instruction must lead to its copy. One to the start of a function goes
  // through the jump that is there, so that either function's patches can come off alone.
  const Copy* CopyToJumpTo(Address destination, const WindowsByStart& windows) {
    const auto copy = copies_.find(destination);
    if (copy == copies_.end()) return nullptr;
    const auto window = windows.find(destination);
    const bool has_jump = window != windows.end() && window->second.jump_bytes > 0;
    if (has_jump && code_.Before(*code_.InstructionAt(destination)) == nullptr) return nullptr;
    return &copy->second;
  }

  // A hop follows the window that jumps to it in the list, and may lie inside a third.
  void JoinHops(const WindowsByStart& windows, boost::disjoint_sets_with_storage<>& clusters) {
    for (size_t index = 0; index <= last_window(); ++index) {
      const sym::Window& hop = patches_.windows(static_cast<int>(index));
      if (!hop.is_hop()) continue;
      clusters.union_set(index, index - 1);
      const PlannedWindow& around = std::prev(windows.upper_bound(hop.address()))->second;
      if (!around.is_padding) clusters.union_set(index, copies_.at(around.extent.start).window);
    }
  }

  void NumberClusters(boost::disjoint_sets_with_storage<>& clusters) {
    for (size_t index = 0; index <= last_window(); ++index)
      patches_.mutable_windows(static_cast<int>(index))->set_cluster(clusters.find_set(index));
    patches_.mutable_hook_clusters()->Resize(static_cast<int>(hooks_.size()), 0);
    for (const auto& [address, hook] : hooks_)
      patches_.set_hook_clusters(static_cast<int>(hook),
                                 clusters.find_set(copies_.at(address).window));
  }

  size_t last_window() const { return patches_.windows_size() - 1; }

  // The stubs come after the handler's address, which takes the room of a hook, and the hooks.
  Address AddressOfPlace(size_t place) const {
    return (1 + hooks_.size()) * sizeof(pmud_hook) + place;
  }

  sym::Window& AddWindow(Extent extent, int stage) {
    sym::Window& window = *patches_.add_windows();
    window.set_offset(static_cast<uint64_t>(file_.OffsetOf(extent.start).value_or(FileOffset{})));
    window.set_address(extent.start);
    window.set_original(std::string(file_.CodeIn(extent)));
    window.set_stage(stage);
    NoteAddress(extent.start);
    return window;
  }

  void WriteWindow(const PlannedWindow& planned) {
    const Extent extent = planned.extent;
    const Address stub = AddressOfPlace(out_.size());
    sym::Window& window = AddWindow(extent, planned.stage);
    bool falls_through = false;
    for (Address at = extent.start; at < extent.end;) {
      const MappedInstruction& instruction = *code_.InstructionAt(at);
      at = instruction.end();
      if (instruction.kind == MappedInstruction::Kind::kUnusedByte) continue;
      copies_[instruction.address] = {AddressOfPlace(out_.size()), last_window()};
      window.add_instructions(instruction.address - extent.start);
      window.add_copies(AddressOfPlace(out_.size()));
      const auto [first, last] = hooks_.equal_range(instruction.address);
      for (auto hook = first; hook != last; ++hook) WriteHook(hook->second);
      window.add_after_hooks(AddressOfPlace(out_.size()));
      WriteCopy(instruction);
      falls_through =
          instruction.falls_through && instruction.kind != MappedInstruction::Kind::kDirectCall;
    }
    if (falls_through) WriteJump(kJumpN, extent.end);

    if (planned.jump_bytes == PMUD_JUMP_BYTES) window.set_jump(JumpBetween(extent.start, stub));
    if (planned.jump_bytes != PMUD_SHORT_JUMP_BYTES) return;
    const auto distance = static_cast<char>(planned.hop - (extent.start + PMUD_SHORT_JUMP_BYTES));
    window.set_jump(std::string(kShortJumpOpcode) + distance);
    sym::Window& hop = AddWindow({planned.hop, planned.hop + PMUD_JUMP_BYTES}, planned.hop_stage);
    hop.set_is_hop(true);
    hop.set_jump(JumpBetween(planned.hop, stub));
  }

  // agent/entry_x86.S shows these instructions.
  void WriteHook(uint32_t index) {
    out_ += kSkipRedZone;
    const size_t pushed = WriteWithNumber(kPushN);
    const size_t called = WriteWithNumber(kCallThroughN);
    SetDistance(pushed, out_.size(), (1 + index) * sizeof(pmud_hook));
    SetDistance(called, out_.size(), 0);
    out_ += kRestoreSp;
  }

  void WriteCopy(const MappedInstruction& instruction) {
    using enum MappedInstruction::Kind;
    if (instruction.kind == kJump) {
      WriteJump(kJumpN, instruction.target);
    } else if (instruction.kind == kConditionalJump) {
      const std::string opcode{'\x0f', static_cast<char>(0x80 | instruction.condition)};
      WriteJump(opcode, instruction.target);
    } else if (instruction.kind == kDirectCall) {
      // The callee must return to the original code, where it has unwind rules and landing pads.
      out_ += kPushRaxTwice;
      const size_t place = WriteWithNumber(kLeaRaxN);
      ReferToFile(place, out_.size(), instruction.end());
      out_ += kStoreRaxAndPop;
      WriteJump(kJumpN, instruction.target);
    } else {
      const size_t start = out_.size();
      out_ += file_.CodeAt(instruction.address).substr(0, instruction.length);
      if (instruction.distance_at != 0)
        ReferToFile(start + instruction.distance_at, out_.size(), instruction.target);
    }
  }

  // Returns the place of the number, which is yet to be set.
  size_t WriteWithNumber(std::string_view opcode) {
    out_ += opcode;
    AppendBytes(out_, uint32_t{0});
    return out_.size() - sizeof(uint32_t);
  }

  void WriteJump(std::string_view opcode, Address destination) {
    jumps_.push_back({WriteWithNumber(opcode), destination, last_window()});
  }

  // A distance counts from the end of its instruction.
  void SetDistance(size_t place, size_t instruction_end, Address to) {
    const auto distance = static_cast<uint32_t>(to - AddressOfPlace(instruction_end));
    std::memcpy(&out_[place], &distance, sizeof distance);
  }

  void ReferToFile(size_t place, size_t instruction_end, Address to) {
    SetDistance(place, instruction_end, to);
    patches_.add_file_references(place);
    NoteAddress(to);
  }

  void NoteAddress(Address address) {
    patches_.set_lowest_address(std::min(patches_.lowest_address(), address));
    patches_.set_highest_address(std::max(patches_.highest_address(), address));
  }

  const ElfFile& file_;
  CodeMap& code_;
  const HooksByAddress& hooks_;
  sym::Patches& patches_;
  std::string& out_;
  std::map<Address, Copy> copies_;  // by the original instruction
  std::vector<Jump> jumps_;
};

}  // namespace

void WriteStubs(const ElfFile& file, CodeMap& code, const WindowsByStart& windows,
                const HooksByAddress& hooks, sym::Patches& patches) {
  StubWriter(file, code, hooks, patches).Write(windows);
}

}  // namespace pmud
