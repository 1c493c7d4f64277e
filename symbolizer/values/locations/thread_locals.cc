#include "symbolizer/values/locations/thread_locals.h"

namespace pmud {
namespace {

constexpr std::string_view kErrnoFunction = "__errno_location";

// The blocks beside the thread pointer are this near to it, and no address of the heap is so low.
constexpr uint64_t kMaxStaticDistance = uint64_t{1} << 21;

Term NotSetUp(OpBuilder& ops) { return ops.Check({}, {}, pb::VALUE_NO_THREAD_STORAGE); }

// On arm64 a program sets the pointer itself, and the kernel has 0 until the thread next leaves a
// CPU.
Term KnownThreadPointer(OpBuilder& ops) {
  const Term pointer = ops.ThreadPointer();
  return ops.Check(pointer, pointer, pb::VALUE_NO_THREAD_STORAGE);
}

// `entry` is the address of a block's number, which an offset in the block follows.
Term AddressInBlock(Term entry, const ThreadAccess& access, OpBuilder& ops) {
  // glibc has two words for each block, and their count before the first. musl has one word for
  // each, and their count first.
  const uint64_t stride = access.is_for_glibc ? 2 * sizeof(Address) : sizeof(Address);
  const Term table =
      ops.Load(KnownThreadPointer(ops).Plus(BlockTableDistance(access.is_for_glibc)), {});
  const Term count = ops.Load(table.Plus(access.is_for_glibc ? -stride : 0), {});
  const Term number =
      ops.CheckBelow(ops.Load(entry, {}), count.Plus(1), pb::VALUE_NO_THREAD_STORAGE);
  const Term offset = ops.Apply(PMUD_CODE_MULTIPLY, number, Term::Constant(stride));
  const Term block = ops.Load(ops.Add(table, offset), {});
  // One that is yet to be made is 0 or -1.
  const Term is_made = ops.Apply(PMUD_CODE_GREATER, block, {}, {.is_signed = true});
  const Term made = ops.Check(block, is_made, pb::VALUE_NO_THREAD_STORAGE);
  return access.is_for_block ? made : ops.Add(made, ops.Load(entry.Plus(sizeof(Address)), {}));
}

Term AddressByDescriptor(Term entry, const ThreadAccess& access, OpBuilder& ops) {
  const Term argument = ops.Load(entry.Plus(sizeof(Address)), {});
  const Term is_pointer = ops.Apply(PMUD_CODE_GREATER, argument, Term::Constant(kMaxStaticDistance),
                                    {.is_signed = true});
  const Term address = ops.Variable(ops.Add(KnownThreadPointer(ops), argument));
  ops.If(is_pointer, [&] { ops.Assign(address, AddressInBlock(argument, access, ops)); });
  return address;
}

Term AddressBy(const ThreadAccess& access, const ValueSite& site, OpBuilder& ops) {
  const Term entry = AddressInTarget(site, access.got_entry);
  switch (access.model) {
    case ThreadAccess::Model::kFixed:
      return KnownThreadPointer(ops);
    case ThreadAccess::Model::kOffset:
      return ops.Add(KnownThreadPointer(ops), ops.Load(entry, {}));
    case ThreadAccess::Model::kModule:
      return AddressInBlock(entry, access, ops);
    default:
      return AddressByDescriptor(entry, access, ops);
  }
}

// Returns nothing if the file neither has that function nor calls it.
std::optional<Term> AddressOfErrnoFunction(const ValueSite& site, OpBuilder& ops) {
  if (const std::optional<DataSymbol> own = FindSymbolAt(site, kErrnoFunction))
    return AddressInTarget(site, own->value);
  std::optional<std::map<Address, GotEntry>>& entries = site.lookups->got_entries;
  if (!entries) entries = ReadGotEntries(site.file);
  for (const auto& [address, entry] : *entries) {
    if (entry.function == kErrnoFunction) return ops.Load(AddressInTarget(site, address), {});
  }
  return std::nullopt;
}

}  // namespace

Storage LocateThreadLocal(const ValueSite& site, uint64_t offset, OpBuilder& ops) {
  const auto [known, is_new] = site.lookups->thread_accesses.try_emplace(offset);
  std::optional<ThreadAccess>& access = known->second;
  if (is_new) access = FindThreadAccess(site.file, offset);
  if (!access) return Storage::Nowhere("it is thread-local, and its library never uses it");
  return Storage::InMemory(AddressBy(*access, site, ops).Plus(access->distance));
}

std::optional<DataSymbol> FindSymbolAt(const ValueSite& site, std::string_view name) {
  const auto [known, is_new] = site.lookups->symbols.try_emplace(std::string(name));
  std::optional<DataSymbol>& symbol = known->second;
  if (is_new) symbol = FindDataSymbol(site.file.get(), name);
  if (is_new && !symbol) symbol = FindDataSymbol(dwarf_getelf(site.info.dwarf()), name);
  return symbol;
}

Result<Storage> LocateErrno(const ValueSite& site, OpBuilder& ops) {
  const std::optional<DataSymbol> own = FindSymbolAt(site, "errno");
  if (own && own->is_thread_local) return LocateThreadLocal(site, own->value, ops);
  const std::optional<Term> code = AddressOfErrnoFunction(site, ops);
  if (!code) {
    return Fail(
        "this file never uses errno, so nothing in it leads there. Capture errno at a function of "
        "the C library.");
  }
  const Term distance = ops.Variable(NotSetUp(ops));
  ops.Scoped([&] { ReadErrnoDistance(*code, distance, ops); });
  return Storage::InMemory(ops.Add(KnownThreadPointer(ops), distance));
}

}  // namespace pmud
