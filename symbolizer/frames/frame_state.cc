#include "symbolizer/frames/frame_state.h"

#include <cstdlib>

namespace pmud {
namespace {

// On both processors.
constexpr int64_t kStackAlignment = 16;
constexpr int64_t kMaxFrameBytes = int64_t{1} << 30;

std::optional<int64_t> IfEqual(std::optional<int64_t> a, std::optional<int64_t> b) {
  return a == b ? a : std::nullopt;
}

}  // namespace

FrameState::FrameState() {
  if (!kRegisters.link) return_address_ = {.is_in_register = false, .slot = -kReturnAddressBytes};
}

std::optional<int64_t> FrameState::AddressIn(const FrameStep& step) const {
  if (step.kind == FrameStep::Kind::kOverwrite) return std::nullopt;
  std::optional<int64_t> base;
  if (step.base == kRegisters.sp) base = sp_;
  if (step.base == kRegisters.fp) base = fp_;
  if (!base || std::abs(step.offset) > kMaxFrameBytes) return std::nullopt;
  return *base + step.offset;
}

bool FrameState::Run(const FrameStep& step) {
  const std::optional<int64_t> address = AddressIn(step);
  if (step.kind == FrameStep::Kind::kStore) return Store(step.reg, address);

  const std::optional<int64_t> value = step.kind == FrameStep::Kind::kSet ? address : std::nullopt;
  const auto is_loaded = [&](const Kept& kept) {
    return step.kind == FrameStep::Kind::kLoad && address && address == kept.slot;
  };
  if (step.reg == kRegisters.sp) return SetStackPointer(value);
  if (step.reg == kRegisters.fp) {
    const bool is_prologue = callers_fp_.is_in_register && value && value == callers_fp_.slot;
    if (is_prologue && has_called_) return false;
    fp_ = value;
    callers_fp_.is_in_register = is_loaded(callers_fp_);
  } else if (step.reg == kRegisters.link) {
    return_address_.is_in_register = is_loaded(return_address_);
    links_to_code_ = return_address_.is_in_register;
  }
  return true;
}

bool FrameState::SetStackPointer(std::optional<int64_t> address) {
  const bool rises = address && (!sp_ || *address > *sp_);
  sp_ = address;
  if (!rises) return true;
  for (Kept* kept : {&callers_fp_, &return_address_}) {
    if (kept->slot && *kept->slot < *address) kept->slot.reset();
  }
  return *address <= -kReturnAddressBytes;
}

bool FrameState::Store(uint32_t reg, std::optional<int64_t> address) {
  if (!address || (reg != kRegisters.fp && reg != kRegisters.link)) return true;
  Kept& kept = reg == kRegisters.fp ? callers_fp_ : return_address_;
  // A function saves its return address once, so this is the beginning of another.
  if (reg == kRegisters.link && kept.slot && links_to_code_) return false;
  if (kept.is_in_register && !kept.slot) kept.slot = address;
  return true;
}

void FrameState::RunCall() {
  if (IsReadyForCall()) has_called_ = true;
  return_address_.is_in_register = false;
  links_to_code_ = true;
}

FrameState::Kept FrameState::Kept::Join(const Kept& other) const {
  return {is_in_register && other.is_in_register, IfEqual(slot, other.slot)};
}

std::optional<FrameState> FrameState::Join(const FrameState& other) const {
  FrameState joined;
  joined.sp_ = IfEqual(sp_, other.sp_);
  joined.fp_ = IfEqual(fp_, other.fp_);
  // Only a function with a frame pointer can have several stack pointers at one instruction.
  if (sp_ != other.sp_ && !joined.fp_) return std::nullopt;
  joined.callers_fp_ = callers_fp_.Join(other.callers_fp_);
  joined.return_address_ = return_address_.Join(other.return_address_);
  joined.links_to_code_ = links_to_code_ && other.links_to_code_;
  joined.has_called_ = has_called_ && other.has_called_;
  return joined;
}

bool FrameState::IsEmpty() const {
  const bool can_return = return_address_.is_in_register || !kRegisters.link;
  return sp_ == -kReturnAddressBytes && callers_fp_.is_in_register && can_return;
}

std::optional<int64_t> FrameState::Misalignment() const {
  if (!sp_) return std::nullopt;
  return -*sp_ % kStackAlignment;
}

std::optional<FrameShape> FrameState::Shape() const {
  if ((!sp_ && !fp_) || callers_fp_.IsLost() || return_address_.IsLost()) return std::nullopt;
  // A true frame pointer stays right even if a callee pops its own arguments.
  const bool uses_fp = fp_ && (!sp_ || fp_ == callers_fp_.slot);
  FrameShape shape{.base = uses_fp ? kRegisters.fp : kRegisters.sp,
                   .cfa_offset = uses_fp ? -*fp_ : -*sp_};
  if (!return_address_.is_in_register) shape.return_address = return_address_.slot;
  if (!callers_fp_.is_in_register) shape.frame_pointer = callers_fp_.slot;
  return shape;
}

}  // namespace pmud
