// Turns the return addresses of a kernel stack into names, and works out what the names mean.
//
// Addresses never leave this class, because they would defeat the kernel's randomised layout.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/trace.pb.h"

namespace pmud {

struct KernelStack {
  // On whose behalf the code was running.
  enum class Context { kUnknown, kThread, kInterrupt };

  // The innermost comes first. Those of the tracing itself are left out.
  std::vector<std::string_view> functions;
  Context context = Context::kUnknown;
  bool is_in_page_fault = false;
  bool is_in_uprobe = false;
  bool is_sending_signal = false;
  // The kind of wait that the functions suggest, if the thread is blocked here.
  std::optional<pb::Wait::Kind> wait_kind;
};

// `is_whole` says that the stack reaches the thread's entry into the kernel.
KernelStack InterpretKernelStack(std::vector<std::string_view> functions, bool is_whole);

class KernelStacks {
 public:
  // It returns the name of the function that a return address lies in, or nothing.
  using Namer = std::function<std::optional<std::string>(uint64_t)>;

  explicit KernelStacks(Namer namer) : namer_(std::move(namer)) {}

  // Stacks with the same names get the same result, which lives as long as this object.
  const KernelStack& Find(std::span<const uint64_t> addresses, bool is_whole);

 private:
  std::string_view NameOf(uint64_t address);

  const Namer namer_;
  std::set<std::string> names_;
  boost::unordered_flat_map<uint64_t, std::string_view> name_of_address_;
  std::map<std::vector<std::string_view>, KernelStack> by_names_;
  boost::unordered_flat_map<uint64_t, const KernelStack*> by_hash_;
  const KernelStack unknown_;
};

}  // namespace pmud
