#include "containers/label_selector.h"

#include <algorithm>
#include <cctype>

namespace pmud {
namespace {

void SkipSpaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
}

// Takes the key or the value that `text` begins with, which may be empty.
std::string TakeWord(std::string_view& text) {
  SkipSpaces(text);
  const auto is_of_word = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '/';
  };
  std::string word(text.begin(), std::ranges::find_if_not(text, is_of_word));
  text.remove_prefix(word.size());
  return word;
}

bool TakeSymbol(std::string_view& text, std::string_view symbol) {
  SkipSpaces(text);
  if (!text.starts_with(symbol)) return false;
  text.remove_prefix(symbol.size());
  return true;
}

// Takes a list such as "(a, b)". The result is empty if there is none.
std::set<std::string> TakeList(std::string_view& text) {
  if (!TakeSymbol(text, "(")) return {};
  std::set<std::string> values{TakeWord(text)};
  while (TakeSymbol(text, ",")) values.insert(TakeWord(text));
  return TakeSymbol(text, ")") ? values : std::set<std::string>();
}

// Splits the text at the commas that are in no parentheses.
std::vector<std::string_view> SplitRequirements(std::string_view text) {
  std::vector<std::string_view> parts;
  size_t start = 0;
  bool is_in_list = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '(' || text[i] == ')') is_in_list = text[i] == '(';
    if (text[i] != ',' || is_in_list) continue;
    parts.push_back(text.substr(start, i - start));
    start = i + 1;
  }
  parts.push_back(text.substr(start));
  return parts;
}

}  // namespace

Result<LabelSelector::Requirement> LabelSelector::ParseRequirement(std::string_view text) {
  const Error malformed = Fail(
      "\"{}\" is no part of a selector. Write it as app=web, app!=web, app in (web, api), app or "
      "!app.",
      text);
  Requirement requirement{.is_negated = TakeSymbol(text, "!")};
  requirement.key = TakeWord(text);
  SkipSpaces(text);
  if (requirement.key.empty()) return malformed;
  if (text.empty()) return requirement;
  if (requirement.is_negated) return malformed;

  requirement.is_negated = TakeSymbol(text, "!=");
  if (requirement.is_negated || TakeSymbol(text, "==") || TakeSymbol(text, "=")) {
    requirement.values = {TakeWord(text)};
  } else {
    const std::string operation = TakeWord(text);
    requirement.is_negated = operation == "notin";
    if (operation == "in" || operation == "notin") requirement.values = TakeList(text);
  }
  SkipSpaces(text);
  if (requirement.values.empty() || !text.empty()) return malformed;
  return requirement;
}

Result<LabelSelector> LabelSelector::Parse(std::string_view text) {
  LabelSelector selector;
  for (const std::string_view part : SplitRequirements(text)) {
    PMUD_ASSIGN(Requirement requirement, ParseRequirement(part));
    selector.requirements_.push_back(std::move(requirement));
  }
  return selector;
}

bool LabelSelector::Matches(const std::map<std::string, std::string>& labels) const {
  return std::ranges::all_of(requirements_, [&](const Requirement& requirement) {
    const auto label = labels.find(requirement.key);
    const bool is_there = label != labels.end() && (requirement.values.empty() ||
                                                    requirement.values.contains(label->second));
    return is_there != requirement.is_negated;
  });
}

}  // namespace pmud
