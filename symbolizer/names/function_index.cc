#include "symbolizer/names/function_index.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <unordered_map>

namespace pmud {
namespace {

// "twice" for "twice<int>", so that a template's name means all of its instances.
std::string_view WithoutTemplateArguments(std::string_view name) {
  if (!name.ends_with('>') || name.find("operator") != std::string_view::npos) return name;
  int depth = 0;
  for (size_t at = name.size(); at-- > 1;) {
    if (name[at] == '>') ++depth;
    if (name[at] == '<' && --depth == 0) return name.substr(0, at);
  }
  return name;
}

std::array<std::string_view, 4> NamesOf(const Symbol& symbol, const SourceName& name) {
  return {symbol.name, name.plain, name.signature, WithoutTemplateArguments(name.plain)};
}

}  // namespace

bool IsGlob(std::string_view where) { return where.find_first_of("*?[\\") != std::string::npos; }

FunctionIndex::FunctionIndex(const std::vector<Symbol>& symbols) {
  entries_.reserve(symbols.size());
  for (const Symbol& symbol : symbols) {
    entries_.push_back({&symbol, ToSourceName(symbol.name)});
  }

  std::unordered_map<std::string_view, std::vector<Entry*>> namesakes;
  for (uint32_t i = 0; i < entries_.size(); ++i) {
    Entry& entry = entries_[i];
    namesakes[entry.name.plain].push_back(&entry);
    for (const std::string_view name : NamesOf(*entry.symbol, entry.name)) {
      if (!name.empty()) by_name_.emplace_back(std::hash<std::string_view>()(name), i);
    }
  }
  std::sort(by_name_.begin(), by_name_.end());
  by_name_.erase(std::unique(by_name_.begin(), by_name_.end()), by_name_.end());

  for (auto& [plain, group] : namesakes) {
    const auto by_signature = [](Entry* a, Entry* b) {
      return a->name.signature < b->name.signature;
    };
    std::sort(group.begin(), group.end(), by_signature);
    const bool is_overloaded = by_signature(group.front(), group.back());
    for (auto first = group.begin(); first != group.end();) {
      const auto last = std::upper_bound(first, group.end(), *first, by_signature);
      const auto any = [&](auto test) { return std::any_of(first, last, test); };
      const bool has_whole = any([](Entry* e) { return e->name.piece == Piece::kWhole; });
      const bool has_part = any([](Entry* e) { return e->name.piece == Piece::kPart; });
      const bool has_new_version = any([](Entry* e) { return !e->symbol->is_old_version; });
      for (; first != last; ++first) {
        (*first)->is_overloaded = is_overloaded;
        (*first)->has_whole = has_whole;
        (*first)->has_part = has_part;
        (*first)->has_new_version = has_new_version;
      }
    }
  }
}

Function FunctionIndex::ToFunction(const Entry& entry) {
  const bool needs_signature = entry.is_overloaded && !entry.name.signature.empty();
  Function function{entry.symbol, needs_signature ? entry.name.signature : entry.name.plain,
                    entry.has_part, &entry.name};
  if (entry.symbol->is_old_version && entry.has_new_version) {
    function.name += fmt::format("@{}", entry.symbol->version);
  }
  return function;
}

// Probing a function's other pieces as well would count one call twice.
bool FunctionIndex::IsEntryOfCalls(const Entry& entry) {
  return entry.name.piece == (entry.has_whole ? Piece::kWhole : Piece::kPart);
}

std::vector<Function> FunctionIndex::FindExact(std::string_view where) const {
  std::string_view version;
  if (const size_t at = where.find('@'); at != std::string_view::npos && at > 0) {
    version = where.substr(std::min(where.find_first_not_of('@', at), where.size()));
    where = where.substr(0, at);
  }
  std::vector<Function> found;
  const size_t hash = std::hash<std::string_view>()(where);
  for (auto it = std::lower_bound(by_name_.begin(), by_name_.end(), std::pair(hash, uint32_t{0}));
       it != by_name_.end() && it->first == hash; ++it) {
    const Entry& entry = entries_[it->second];
    const Symbol& symbol = *entry.symbol;
    const auto names = NamesOf(symbol, entry.name);
    if (std::find(names.begin(), names.end(), where) == names.end()) continue;
    if (version.empty() ? symbol.is_old_version && entry.has_new_version
                        : symbol.version != version) {
      continue;
    }
    if (IsEntryOfCalls(entry)) {
      found.push_back(ToFunction(entry));
    } else if (where == symbol.name) {  // the user asked for this very piece
      found.push_back({&symbol, std::string(where), false, &entry.name});
    }
  }
  return found;
}

std::vector<Function> FunctionIndex::FindGlob(const std::string& glob) const {
  const auto matches = [&](const std::string& name) {
    return !name.empty() && fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  };
  // Mangled names are searched only on purpose, or "*ss*" would match by accident.
  const bool wants_mangled = IsMangled(glob);
  std::vector<Function> found;
  for (const Entry& entry : entries_) {
    if (!IsEntryOfCalls(entry)) continue;
    // Likewise parameters: "*string*" does not mean all that take a string.
    if (matches(entry.name.plain) ||
        (glob.find('(') != std::string::npos && matches(entry.name.signature)) ||
        (wants_mangled && matches(std::string(entry.symbol->name)))) {
      found.push_back(ToFunction(entry));
    }
  }
  return found;
}

void FunctionIndex::Offer(NearMatches& near) const {
  for (const Entry& entry : entries_) {
    near.Consider(entry.name.plain);
    if (!entry.name.signature.empty()) near.Consider(entry.name.signature);
  }
}

}  // namespace pmud
