#include "symbolizer/names/source_name.h"

#include <cstdlib>
#include <cstring>
#include <memory>

// Or libiberty.h declares a basename that clashes with glibc's.
#define HAVE_DECL_BASENAME 1
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

#include "common/limits.h"

namespace pmud {
namespace {

// "parse" for "parse.12". Other names are returned as they are.
std::string_view WithoutDotAndNumber(std::string_view name) {
  const size_t last = name.find_last_not_of("0123456789");
  const bool has_number =
      last != std::string_view::npos && last + 1 < name.size() && name[last] == '.';
  return has_number ? name.substr(0, last) : name;
}

// Removes the compiler's suffixes from `name`, and returns what they said. Go's names are full of
// dots, so a suffix counts only if it is a known word and then a number. Only "cold" and
// "localalias" may lack the number.
Fragment RemoveSuffixes(std::string_view& name) {
  Fragment fragment = Fragment::kWhole;
  while (true) {
    const std::string_view rest = WithoutDotAndNumber(name);
    const bool has_number = rest.size() != name.size();
    const size_t dot = rest.rfind('.');
    if (dot == std::string_view::npos || dot == 0) return fragment;

    const std::string_view word = rest.substr(dot + 1);
    const bool is_copy = word == "isra" || word == "constprop" || word == "lto_priv" ||
                         word == "llvm" || word == "__uniq" || word == "specialized";
    if (word == "cold" || (has_number && word == "__part")) {
      fragment = Fragment::kCold;
    } else if (has_number && word == "part") {
      if (fragment != Fragment::kCold) fragment = Fragment::kPart;
    } else if (word != "localalias" && !(has_number && is_copy)) {
      return fragment;
    }
    name = rest.substr(0, dot);
  }
}

// A C++ coroutine is split into the function that creates it and others that resume and destroy it.
// Those keep this suffix in their names, so that the coroutine's own name means only its calls.
std::string_view RemoveCoroutineSuffix(std::string_view& symbol) {
  for (const std::string_view suffix : {".actor", ".resume", ".destroy", ".cleanup"}) {
    if (!symbol.ends_with(suffix)) continue;
    symbol.remove_suffix(suffix.size());
    return suffix;
  }
  return {};
}

// Leaves out the return type and the ABI tags, since nobody types those.
std::string Demangle(std::string_view symbol, int options) {
  const std::unique_ptr<char, decltype(&std::free)> text(
      cplus_demangle(std::string(symbol).c_str(), options | DMGL_AUTO | DMGL_ANSI | DMGL_RET_DROP),
      std::free);
  std::string name(text ? text.get() : symbol);
  constexpr std::string_view kTagStart = "[abi:";
  for (size_t tag = name.find(kTagStart); tag != std::string::npos;
       tag = name.find(kTagStart, tag)) {
    const size_t end = name.find(']', tag);
    if (end == std::string::npos) break;
    name.erase(tag, end + 1 - tag);
  }
  return name;
}

}  // namespace

bool IsMangled(std::string_view symbol) {
  return symbol.starts_with("_Z") || symbol.starts_with("_R");
}

// Rust's newer symbols begin with _R. Its older ones look like those of C++, but end with a hash:
// "17h", 16 digits and "E".
bool IsRustSymbol(std::string_view symbol) {
  constexpr size_t kHashBytes = 20;
  RemoveSuffixes(symbol);
  const bool has_hash = symbol.size() > kHashBytes && symbol.ends_with('E') &&
                        symbol.substr(symbol.size() - kHashBytes).starts_with("17h");
  return symbol.starts_with("_R") || (symbol.starts_with("_ZN") && has_hash);
}

bool HasColdSuffix(std::string_view symbol) { return RemoveSuffixes(symbol) == Fragment::kCold; }

std::string_view WithoutCompilerSuffix(std::string_view symbol) {
  RemoveSuffixes(symbol);
  return symbol;
}

SourceName ToSourceName(std::string_view symbol) {
  SourceName name;
  for (const std::string_view word : {".isra.", ".constprop.", ".part.", ".specialized."}) {
    if (symbol.find(word) != std::string_view::npos) name.is_clone = true;
  }
  name.fragment = RemoveSuffixes(symbol);
  if (!IsMangled(symbol)) {
    name.plain = symbol;
    return name;
  }
  if (const std::string_view suffix = RemoveCoroutineSuffix(symbol); !suffix.empty()) {
    name.plain = Demangle(symbol, 0) + std::string(suffix);
    return name;
  }
  name.plain = Demangle(symbol, 0);
  name.signature = Demangle(symbol, DMGL_PARAMS);
  if (name.signature == name.plain) name.signature.clear();
  return name;
}

std::string FrameName(std::string_view symbol) {
  const Fragment fragment = RemoveSuffixes(symbol);
  const std::string_view coroutine_suffix = RemoveCoroutineSuffix(symbol);
  std::string name = IsMangled(symbol) ? Demangle(symbol, 0) : std::string(symbol);
  name += coroutine_suffix;
  if (fragment == Fragment::kCold) name += ".cold";
  if (name.size() > kMaxNameBytes) name.replace(kMaxNameBytes - 3, std::string::npos, "...");
  return name;
}

}  // namespace pmud
