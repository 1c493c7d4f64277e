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

// In source a name comes before its parameters. A binary has so many letters that only a longer
// name tells.
bool IsNamedIn(std::string_view program, std::string_view name) {
  constexpr size_t kTellingBytes = 4;
  const bool is_binary =
      program.find('\0') + 1 < program.size() && program.find('\0') != std::string_view::npos;
  if (is_binary && name.size() >= kTellingBytes)
    return program.find(name) != std::string_view::npos;
  for (size_t at = program.find(name); at != std::string_view::npos;
       at = program.find(name, at + 1)) {
    const size_t next = program.find_first_not_of(" \t\r\n", at + name.size());
    if ((at == 0 || !IsNameByte(program[at - 1])) && next < program.size() &&
        (program[next] == '(' || program[next] == ')' || program[next] == ',')) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::vector<std::string> NamesFromWords(std::span<const std::optional<std::string_view>> words,
                                        std::string_view program, bool is_count_known) {
  constexpr size_t kMaxTries = 16;
  const size_t kernels = words.size() / kKernelWords;
  std::vector<std::string> best;
  bool is_disputed = false;
  for (size_t word = 0; word < kKernelWords; ++word) {
    std::vector<std::string> names;
    std::set<std::string_view> seen;
    for (size_t kernel = 0; kernel < kernels; ++kernel) {
      const std::string_view text = words[kernel * kKernelWords + word].value_or("");
      if (!IsIdentifier(text) || !seen.insert(text).second) break;
      names.emplace_back(text);
    }
    if (names.size() < (is_count_known ? kernels : best.size())) continue;
    if (std::none_of(names.begin(), names.begin() + std::min(std::ssize(names), ssize_t{kMaxTries}),
                     [&](const std::string& name) { return IsNamedIn(program, name); })) {
      continue;
    }
    is_disputed = names.size() == best.size() && (is_disputed || names != best);
    best = std::move(names);
  }
  return is_disputed ? std::vector<std::string>() : best;
}

}  // namespace pmud
