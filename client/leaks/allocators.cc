#include "client/leaks/allocators.h"

#include <array>

#include "common/text.h"

namespace pmud {
namespace {

// The view knows four names. `size` is what was asked for, and `freed` is a block that the call
// gives back. The new block is `block` if there is such a value, and otherwise `retval`.
constexpr std::string_view kAllocates = "size=arg0:u64 retval=retval:ptr";
constexpr std::string_view kAllocatesAligned = "size=arg1:u64 retval=retval:ptr";
constexpr std::string_view kReallocates = "size=arg1:u64 freed=arg0:ptr retval=retval:ptr";

// A block is gone from the moment that its free begins, and where that happens does not matter.
constexpr ProcessFunction Frees(std::string_view symbol) {
  return {symbol, "freed=arg0:ptr", pb::Spec::SAMPLES_OF_ENTRIES};
}

// Where an allocator has several names for one function, the probe gets the first of them.
constexpr auto kCFunctions = std::to_array<ProcessFunction>({
    {"malloc", kAllocates},
    {"calloc", "size=arg0*arg1:u64 retval=retval:ptr"},
    {"realloc", kReallocates},
    {"reallocarray", "size=arg1*arg2:u64 freed=arg0:ptr retval=retval:ptr"},
    {"posix_memalign", "size=arg2:u64 block=*arg0:ptr@return retval=retval:int"},
    {"aligned_alloc", kAllocatesAligned},
    {"memalign", kAllocatesAligned},
    {"valloc", kAllocates},
    {"pvalloc", kAllocates},
    Frees("free"),
    Frees("cfree"),
    Frees("free_sized"),
    Frees("free_aligned_sized"),
    // These are jemalloc's own.
    {"mallocx", kAllocates},
    {"rallocx", kReallocates},
    Frees("dallocx"),
    Frees("sdallocx"),
});

// Programs that bring their own jemalloc give its functions a prefix, as Redis and Rust's do.
constexpr auto kJemallocPrefixes = std::to_array<std::string_view>({"je_", "_rjem_"});

// The symbols of operator new and operator delete. Each has a form for one object and one for an
// array, and may take a size, an alignment and std::nothrow.
constexpr auto kNewOperators = std::to_array<std::string_view>({"_Znwm", "_Znam"});
constexpr auto kDeleteOperators =
    std::to_array<std::string_view>({"_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm"});
constexpr auto kFurtherParameters = std::to_array<std::string_view>(
    {"", "St11align_val_t", "RKSt9nothrow_t", "St11align_val_tRKSt9nothrow_t"});

// Their operators only call malloc and free, and show in malloc's stack. Probing them as well would
// double the cost.
bool IsCxxRuntime(const FoundFile& file) {
  const std::string_view name = BaseName(file.path);
  return name.starts_with("libstdc++.") || name.starts_with("libc++.") ||
         name.starts_with("libc++abi.");
}

void AddOperators(std::vector<FoundFile> files, std::vector<PlannedSpec>& specs) {
  std::erase_if(files, IsCxxRuntime);
  if (files.empty()) return;
  for (const std::string_view further : kFurtherParameters) {
    for (const std::string_view start : kNewOperators)
      specs.push_back(SpecForProcess({fmt::format("{}{}", start, further), kAllocates}, files));
    for (const std::string_view start : kDeleteOperators)
      specs.push_back(SpecForProcess(Frees(fmt::format("{}{}", start, further)), files));
  }
}

// The program need not export these.
void AddPrefixedJemalloc(const FoundFile& program, std::vector<PlannedSpec>& specs) {
  for (const std::string_view prefix : kJemallocPrefixes) {
    for (const ProcessFunction& function : kCFunctions) {
      PlannedSpec& spec = specs.emplace_back(SpecForProcess(function, {program}));
      spec.found.where.insert(0, prefix);
      spec.settings.set_is_for_process(false);
    }
  }
}

}  // namespace

std::vector<PlannedSpec> AllocatorSpecs(const std::vector<FoundFile>& files) {
  std::vector<PlannedSpec> specs;
  specs.reserve(kCFunctions.size());
  for (const ProcessFunction& function : kCFunctions)
    specs.push_back(SpecForProcess(function, files));
  AddOperators(files, specs);
  AddPrefixedJemalloc(files.front(), specs);
  return specs;
}

}  // namespace pmud
