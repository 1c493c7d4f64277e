#include "symbolizer/names/generic_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <optional>

#include "common/text.h"
#include "symbolizer/names/source_name.h"

namespace pmud {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool IsPartOfWord(char c) {
  const auto byte = static_cast<uint8_t>(c);
  return std::isalnum(byte) != 0 || c == '_' || byte >= 0x80;
}

// Returns the position of the bracket that closes the one at `open`, which is [ or <. The tag of a
// Go struct's field is in quotes and may hold anything, and Rust's -> closes nothing.
size_t FindClosing(std::string_view name, size_t open) {
  const char closing = name[open] == '[' ? ']' : '>';
  int depth = 0;
  bool is_quoted = false;
  for (size_t at = open; at < name.size(); ++at) {
    if (name[at] == '"') is_quoted = !is_quoted;
    if (is_quoted) {
      if (name[at] == '\\') ++at;
    } else if (name[at] == name[open]) {
      ++depth;
    } else if (name[at] == closing && !name.substr(at - 1).starts_with("->")) {
      --depth;
      if (depth == 0) return at;
    }
  }
  return kNowhere;
}

struct SplitName {
  std::string rest;
  // What was between each outermost pair of brackets.
  std::vector<std::string_view> argument_lists;
};

// Type arguments follow a word, or in Rust a "::". Other brackets belong to the name, as in
// <[u8]>::len and app::<impl Shape>::area.
SplitName SplitOffArguments(std::string_view name, char bracket) {
  SplitName split;
  for (size_t at = 0; at < name.size(); ++at) {
    const bool is_bracket = name[at] == bracket && at > 0;
    const bool follows_colons = is_bracket && bracket == '<' && split.rest.ends_with("::") &&
                                !name.substr(at).starts_with("<impl ");
    if (!follows_colons && !(is_bracket && IsPartOfWord(name[at - 1]))) {
      split.rest += name[at];
      continue;
    }
    const size_t close = FindClosing(name, at);
    if (close == kNowhere) return {.rest = std::string(name)};
    if (follows_colons) split.rest.resize(split.rest.size() - 2);
    split.argument_lists.push_back(name.substr(at + 1, close - at - 1));
    at = close;
  }
  return split;
}

// A Rust method, as in <Type as Trait>::name.
struct Method {
  std::string_view type;
  std::string_view trait;  // Empty for the type's own method.
  std::string_view rest;   // It begins with "::".
};

// The legacy mangling has module::<impl Trait for Type>::name if the type is of another module.
std::optional<Method> AsMethod(std::string_view name) {
  constexpr std::string_view kImpl = "::<impl ";
  const size_t impl = name.find(kImpl);
  if (impl == kNowhere && !name.starts_with('<')) return std::nullopt;
  const size_t open = impl == kNowhere ? 0 : impl + 2;
  const size_t close = FindClosing(name, open);
  if (close == kNowhere) return std::nullopt;

  const size_t start = impl == kNowhere ? 1 : impl + kImpl.size();
  const std::string_view inside = name.substr(start, close - start);
  const std::string_view separator = impl == kNowhere ? " as " : " for ";
  const size_t middle = inside.rfind(separator);
  Method method{.type = inside.substr(0, middle), .rest = name.substr(close + 1)};
  if (middle != kNowhere) method.trait = inside.substr(middle + separator.size());
  if (middle != kNowhere && impl != kNowhere) std::swap(method.type, method.trait);
  return method;
}

// The v0 mangling numbers a function's closures, where the legacy one has {{closure}} for all.
std::string WithoutClosureNumbers(std::string name) {
  constexpr std::string_view kNumbered = "{closure#";
  for (size_t at = name.find(kNumbered); at != kNowhere; at = name.find(kNumbered, at)) {
    const size_t end = name.find('}', at);
    if (end == kNowhere) break;
    name.replace(at, end + 1 - at, "{{closure}}");
  }
  return name;
}

std::vector<std::string> RustNamesOf(std::string_view plain) {
  std::vector<std::string> names{SplitOffArguments(plain, '<').rest};
  if (const std::optional<Method> method = AsMethod(names.front())) {
    // Under the legacy mangling, a method that the trait provides has only the trait's name.
    const std::string_view owner = method->trait.empty() ? method->type : method->trait;
    std::string short_name = fmt::format("{}{}", owner, method->rest);
    if (!method->trait.empty())
      names.push_back(fmt::format("<{} as {}>{}", method->type, method->trait, method->rest));
    names.push_back(std::move(short_name));
  }
  for (size_t i = 0, count = names.size(); i < count; ++i)
    names.push_back(WithoutClosureNumbers(names[i]));
  return names;
}

// By custom, a type parameter is one capital letter, perhaps with a digit.
bool IsTypeParameter(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  if (text == "..." || text == "_") return true;
  const bool has_digit = text.size() == 2 && std::isdigit(static_cast<uint8_t>(text[1])) != 0;
  return (text.size() == 1 || has_digit) && std::isupper(static_cast<uint8_t>(text[0])) != 0;
}

}  // namespace

std::string WithoutGoTypeArguments(std::string_view name) {
  return SplitOffArguments(name, '[').rest;
}

std::vector<std::string> GenericNamesOf(std::string_view symbol, std::string_view plain) {
  std::vector<std::string> names;
  if (plain.find_first_of("[<{") == kNowhere) return names;
  if (!IsMangled(symbol)) names.push_back(WithoutGoTypeArguments(plain));
  if (IsRustSymbol(symbol)) names = RustNamesOf(plain);
  std::erase(names, plain);
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

std::string WithoutTypeParameters(std::string_view name) {
  const auto has_only_parameters = [](std::string_view list) {
    return !list.empty() && std::ranges::all_of(Split(list, ','), IsTypeParameter);
  };
  for (const char bracket : {'<', '['}) {
    SplitName split = SplitOffArguments(name, bracket);
    if (!split.argument_lists.empty() &&
        std::ranges::all_of(split.argument_lists, has_only_parameters))
      return std::move(split.rest);
  }
  return {};
}

}  // namespace pmud
