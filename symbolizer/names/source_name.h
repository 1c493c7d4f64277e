// Turns a symbol's name into the name in the source. It demangles C++ and Rust, and removes the
// suffixes that a compiler adds when it copies or splits a function:
//
//   FrameName("parse.constprop.0.isra.0")            is "parse"
//   ToSourceName("_ZN3app4nameEi.part.0").signature  is "app::name(int)"
#pragma once

#include <string>
#include <string_view>

namespace pmud {

// Which of a function's code a symbol stands for. A suffix such as ".cold" tells that.
enum class Fragment {
  // The function, or a specialised copy of it. Calls enter here.
  kWhole,
  // GCC split the function into a head and this rest, which the head calls. The head may be inlined
  // into its callers.
  kPart,
  // Blocks that were moved away, as rarely run ones are. The function jumps to them.
  kCold,
};

struct SourceName {
  std::string plain;      // ns::Store::put
  std::string signature;  // ns::Store::put(int) const. Empty in a language without overloads.
  Fragment fragment = Fragment::kWhole;
  // The compiler made it from the function, and may have changed its parameters and its result.
  bool is_clone = false;
};

SourceName ToSourceName(std::string_view symbol);

// The name to show in a stack: the plain name, with ".cold" if offsets count from a cold fragment.
std::string FrameName(std::string_view symbol);

bool IsMangled(std::string_view symbol);
bool IsRustSymbol(std::string_view symbol);
bool HasColdSuffix(std::string_view symbol);
// The result is the same for all fragments and copies of one function.
std::string_view WithoutCompilerSuffix(std::string_view symbol);

}  // namespace pmud
