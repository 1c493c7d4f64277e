#include "symbolizer/sites/exit_finder.h"

#include <algorithm>

#include "symbolizer/names/source_name.h"
#include "symbolizer/sites/exit_search.h"

namespace pmud {
namespace {

// The C library reaches its own IFUNCs through entries that have a resolver in place of a name.
// calloc ends with a jump to memset, and its first results would be missed if that were followed
// only once a call had taken it.
void NameEntriesOfMemset(const ElfFile& file, const SymbolTable& table,
                         std::map<Address, GotEntry>& got) {
  const auto memset = std::ranges::find_if(table.symbols(), [](const Symbol& symbol) {
    return symbol.is_ifunc && symbol.name == "memset";
  });
  if (memset == table.symbols().end()) return;
  for (const Address entry : GotEntriesOfResolver(file, memset->address))
    got[entry] = {.function = memset->name};
}

}  // namespace

ExitFinder::ExitFinder(const ElfFile& file, const SymbolTable& table, Relocations& relocations,
                       SiteCheck& check, SitePlanner& sites, HasFrame has_frame)
    : file_(file),
      table_(table),
      relocations_(relocations),
      check_(check),
      sites_(sites),
      has_frame_(std::move(has_frame)),
      got_(ReadGotEntries(file)),
      landing_pads_(file) {
  NameEntriesOfMemset(file, table, got_);
  for (const Symbol& symbol : table.symbols()) {
    if (!symbol.is_cold_fragment || table.SymbolAround(symbol.address) == nullptr) continue;
    const size_t suffix = std::min(symbol.name.rfind(".cold"), symbol.name.rfind(".__part"));
    cold_fragments_.emplace(symbol.name.substr(0, suffix), symbol.address);
  }
}

const sym::Body& ExitFinder::Find(Address start) {
  const auto [known, is_new] = found_.try_emplace(start);
  sym::Body& body = known->second;
  if (!is_new) return body;
  const Symbol* symbol = table_.SymbolAround(start);
  body.set_function(symbol != nullptr ? FrameName(symbol->name) : fmt::format("{:#x}", start));
  body.set_offset(static_cast<uint64_t>(file_.OffsetOf(start).value_or(FileOffset{})));
  body.set_is_go(sites_.IsGoCode(start));
  const Result<> found = Search(*this, body).Run(start);
  if (!found.ok()) {
    body.clear_exits();
    body.set_refusal(found.error().message);
  }
  return body;
}

}  // namespace pmud
