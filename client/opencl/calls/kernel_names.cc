#include "client/opencl/calls/kernel_names.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "client/opencl/functions.h"

namespace pmud {
namespace {

bool IsNameByte(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

bool IsIdentifier(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
         std::ranges::all_of(text, IsNameByte);
}

// A source has a zero byte at its end at most.
bool IsBinary(std::string_view program) {
  const size_t first_zero = program.find('\0');
  return first_zero != std::string_view::npos && first_zero + 1 < program.size();
}

bool IsNamedIn(std::string_view program, std::string_view name) {
  // A binary has so many stray letters that only a name of this length is evidence by itself.
  constexpr size_t kMinNameBytesInBinary = 4;
  if (IsBinary(program) && name.size() >= kMinNameBytesInBinary)
    return program.find(name) != std::string_view::npos;
  // In a source, a kernel's name comes before its parameters, or is the argument of a macro.
  for (size_t at = program.find(name); at != std::string_view::npos;
       at = program.find(name, at + 1)) {
    const bool begins_word = at == 0 || !IsNameByte(program[at - 1]);
    const size_t next = program.find_first_not_of(" \t\r\n", at + name.size());
    if (!begins_word || next == std::string_view::npos) continue;
    if (program[next] == '(' || program[next] == ')' || program[next] == ',') return true;
  }
  return false;
}

// Each search reads the whole program, so only the first few names are tried.
bool IsAnyNamedIn(std::string_view program, const std::vector<std::string>& names) {
  constexpr size_t kMaxTries = 16;
  for (size_t i = 0; i < std::min(names.size(), kMaxTries); ++i) {
    if (IsNamedIn(program, names[i])) return true;
  }
  return false;
}

// Returns what one word points to in each kernel, up to the first that is not a new identifier.
std::vector<std::string> IdentifiersAt(size_t word,
                                       std::span<const std::optional<std::string_view>> words) {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (size_t kernel = 0; kernel < words.size() / kKernelWords; ++kernel) {
    const std::string_view text = words[kernel * kKernelWords + word].value_or("");
    if (!IsIdentifier(text) || seen.contains(text)) break;
    seen.insert(text);
    names.emplace_back(text);
  }
  return names;
}

}  // namespace

std::vector<std::string> NamesFromWords(std::span<const std::optional<std::string_view>> words,
                                        std::string_view program, bool is_count_known) {
  const size_t kernels = words.size() / kKernelWords;
  std::vector<std::string> best;
  // Whether another word names as many kernels as the best one, but differently.
  bool is_disputed = false;
  for (size_t word = 0; word < kKernelWords; ++word) {
    std::vector<std::string> names = IdentifiersAt(word, words);
    const size_t names_needed = is_count_known ? kernels : best.size();
    if (names.size() < names_needed || !IsAnyNamedIn(program, names)) continue;
    if (names.size() > best.size()) {
      is_disputed = false;
    } else if (names != best) {
      is_disputed = true;
    }
    best = std::move(names);
  }
  if (is_disputed) return {};
  return best;
}

}  // namespace pmud
