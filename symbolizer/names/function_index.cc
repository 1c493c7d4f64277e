#include "symbolizer/names/function_index.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "symbolizer/names/generic_names.h"

namespace pmud {
namespace {

// "twice" for "twice<int>", so that a template's name means all of its instances.
std::string_view WithoutTemplateArguments(std::string_view name) {
  if (!name.ends_with('>') || name.find("operator") != std::string_view::npos) return name;
  int depth = 0;
  for (size_t at = name.size() - 1; at > 0; --at) {
    if (name[at] == '>') ++depth;
    if (name[at] != '<') continue;
    --depth;
    if (depth == 0) return name.substr(0, at);
  }
  return name;
}

SourceName SourceNameOf(const Symbol& symbol) {
  const bool only_looks_cold = !symbol.is_cold_fragment && HasColdSuffix(symbol.name);
  if (only_looks_cold) return {.plain = std::string(symbol.name)};
  return ToSourceName(symbol.name);
}

std::array<std::string_view, 4> NamesOf(const Symbol& symbol, const SourceName& name) {
  return {symbol.name, name.plain, name.signature, WithoutTemplateArguments(name.plain)};
}

}  // namespace

bool IsGlob(std::string_view where) { return where.find_first_of("*?[\\") != std::string::npos; }

FunctionIndex::FunctionIndex(const std::vector<Symbol>& symbols) {
  entries_.reserve(symbols.size());
  for (const Symbol& symbol : symbols) {
    Entry& entry = entries_.emplace_back(Entry{&symbol, SourceNameOf(symbol)});
    entry.generic_names = GenericNamesOf(symbol.name, entry.name.plain);
  }

  IndexNames();
  CompareNamesakes();
}

void FunctionIndex::IndexNames() {
  for (uint32_t i = 0; i < entries_.size(); ++i) {
    for (const std::string_view name : NamesOf(*entries_[i].symbol, entries_[i].name)) {
      if (!name.empty()) by_name_.push_back({std::hash<std::string_view>()(name), i});
    }
    for (const std::string_view name : entries_[i].generic_names)
      by_name_.push_back({std::hash<std::string_view>()(name), i});
  }
  std::sort(by_name_.begin(), by_name_.end());
  by_name_.erase(std::unique(by_name_.begin(), by_name_.end()), by_name_.end());
}

// Tells each entry about the others that have its plain name.
void FunctionIndex::CompareNamesakes() {
  std::unordered_map<std::string_view, std::vector<Entry*>> by_plain_name;
  for (Entry& entry : entries_) by_plain_name[entry.name.plain].push_back(&entry);

  const auto by_signature = [](Entry* a, Entry* b) {
    return a->name.signature < b->name.signature;
  };
  for (auto& [plain, group] : by_plain_name) {
    std::sort(group.begin(), group.end(), by_signature);
    const bool is_overloaded = group.front()->name.signature != group.back()->name.signature;
    for (auto first = group.begin(); first != group.end();) {
      const auto last = std::upper_bound(first, group.end(), *first, by_signature);
      NoteRelatives({first, last}, is_overloaded);
      first = last;
    }
  }
}

// The entries are the fragments and versions of one function.
void FunctionIndex::NoteRelatives(std::span<Entry*> same_signature, bool is_overloaded) {
  bool has_whole = false;
  bool has_part = false;
  bool has_new_version = false;
  for (const Entry* entry : same_signature) {
    if (entry->name.fragment == Fragment::kWhole) has_whole = true;
    if (entry->name.fragment == Fragment::kPart) has_part = true;
    if (!entry->symbol->is_old_version) has_new_version = true;
  }
  for (Entry* entry : same_signature) {
    entry->is_overloaded = is_overloaded;
    entry->has_whole = has_whole;
    entry->has_part = has_part;
    entry->has_new_version = has_new_version;
  }
}

Function FunctionIndex::ToFunction(const Entry& entry) {
  const bool needs_signature = entry.is_overloaded && !entry.name.signature.empty();
  Function function{.symbol = entry.symbol,
                    .name = needs_signature ? entry.name.signature : entry.name.plain,
                    .is_split = entry.has_part,
                    .source = &entry.name};
  if (entry.symbol->is_old_version && entry.has_new_version) {
    function.name += fmt::format("@{}", entry.symbol->version);
  }
  return function;
}

// Whether this is the fragment at which calls enter. Probing the function's other fragments as well
// would count one call twice.
bool FunctionIndex::IsEntryOfCalls(const Entry& entry) {
  return entry.name.fragment == (entry.has_whole ? Fragment::kWhole : Fragment::kPart);
}

// A name without a version means the current one, or else all of the old ones.
bool FunctionIndex::HasVersion(const Entry& entry, std::string_view version) {
  if (!version.empty()) return entry.symbol->version == version;
  return !entry.symbol->is_old_version || !entry.has_new_version;
}

void FunctionIndex::AddEntriesNamed(std::string_view name, std::vector<uint32_t>& entries) const {
  const size_t hash = std::hash<std::string_view>()(name);
  for (auto it = std::lower_bound(by_name_.begin(), by_name_.end(), NameHash{hash, 0});
       it != by_name_.end() && it->hash == hash; ++it) {
    const Entry& entry = entries_[it->entry];
    const bool has_name = std::ranges::count(NamesOf(*entry.symbol, entry.name), name) > 0 ||
                          std::ranges::count(entry.generic_names, name) > 0;
    if (has_name) entries.push_back(it->entry);
  }
}

std::vector<Function> FunctionIndex::FindExact(std::string_view where) const {
  std::string_view version;
  if (const size_t at = where.find('@'); at != std::string_view::npos && at > 0) {
    version = where.substr(std::min(where.find_first_not_of('@', at), where.size()));
    where = where.substr(0, at);
  }
  std::vector<uint32_t> named;
  AddEntriesNamed(where, named);
  if (const std::string bare = WithoutTypeParameters(where); !bare.empty()) {
    // A function that is not generic is left out, since its name and [A] would be a glob.
    std::vector<uint32_t> instances;
    AddEntriesNamed(bare, instances);
    std::erase_if(instances, [this](uint32_t i) { return entries_[i].generic_names.empty(); });
    named.insert(named.end(), instances.begin(), instances.end());
    std::sort(named.begin(), named.end());
    named.erase(std::unique(named.begin(), named.end()), named.end());
  }

  std::vector<Function> found;
  for (const uint32_t index : named) {
    const Entry& entry = entries_[index];
    const Symbol& symbol = *entry.symbol;
    if (!HasVersion(entry, version)) continue;
    if (IsEntryOfCalls(entry)) {
      found.push_back(ToFunction(entry));
    } else if (where == symbol.name) {  // The user asked for this very fragment.
      found.push_back({.symbol = &symbol, .name = std::string(where), .source = &entry.name});
    }
  }
  return found;
}

std::vector<Function> FunctionIndex::FindGlob(const std::string& glob) const {
  const auto matches = [&](const std::string& name) {
    return !name.empty() && fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  };
  // Mangled names and signatures are searched only if the glob looks like one. Otherwise "*ss*"
  // would match by accident, and "*string*" would mean all functions that take a string.
  const bool wants_mangled = IsMangled(glob);
  const bool wants_signature = glob.find('(') != std::string::npos;
  std::vector<Function> found;
  for (const Entry& entry : entries_) {
    if (!IsEntryOfCalls(entry)) continue;
    if (matches(entry.name.plain) || (wants_signature && matches(entry.name.signature)) ||
        (wants_mangled && matches(std::string(entry.symbol->name)))) {
      found.push_back(ToFunction(entry));
    }
  }
  return found;
}

void FunctionIndex::OfferNamesTo(NearMatches& near) const {
  for (const Entry& entry : entries_) {
    near.Consider(entry.name.plain);
    if (!entry.name.signature.empty()) near.Consider(entry.name.signature);
    for (const std::string& name : entry.generic_names) near.Consider(name);
  }
}

}  // namespace pmud
