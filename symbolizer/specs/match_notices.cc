#include "symbolizer/specs/match_notices.h"

#include <algorithm>

#include "common/text.h"
#include "symbolizer/dwarf/dies.h"
#include "symbolizer/names/function_index.h"

namespace pmud {
namespace {

using Kind = Place::Kind;

// Names such as __libc_malloc, which a C library gives its functions for its own use.
bool IsReserved(std::string_view name) { return name.starts_with('_') && !IsMangled(name); }

// Whether a user would take `other` for another function, not for another spelling of `own`.
bool IsAnotherFunction(const Symbol& own, const Symbol& other) {
  if (other.is_old_version || other.is_ifunc || (other.size == 0 && own.size != 0)) return false;
  if (other.name == own.name || IsReserved(other.name)) return false;
  const SourceName mine = ToSourceName(own.name);
  const SourceName theirs = ToSourceName(other.name);
  if (IsReserved(own.name)) return mine.plain.find(theirs.plain) == std::string::npos;
  if (mine.plain == theirs.plain + "64" || theirs.plain == mine.plain + "64") return false;
  return mine.plain != theirs.plain || mine.signature != theirs.signature;
}

// The first of these that the module has, or nothing.
std::optional<std::string> FunctionNamed(Module& module, const std::string& name,
                                         std::initializer_list<std::string_view> suffixes) {
  for (const std::string_view suffix : suffixes) {
    const std::string whole = name + std::string(suffix);
    if (!module.functions().FindExact(whole).empty()) return whole;
    if (!module.inlined_functions().FindExact(whole).empty()) return whole;
  }
  return std::nullopt;
}

// Clang describes a coroutine's call and its resumption alike.
bool IsClangCoroutine(Dwarf_Die copy) {
  bool has_promise = false;
  ForEachChild(OriginOf(copy), [&](Dwarf_Die& child) {
    if (TextOf(child, DW_AT_name) == "__promise") has_promise = true;
  });
  return has_promise;
}

bool IsRustFuture(std::string_view type) {
  for (const char* start : {"{async_fn_env#", "{async_block_env#", "GenFuture<",
                            "Pin<alloc::boxed::Box<dyn core::future::future::Future<",
                            "Pin<alloc::boxed::Box<(dyn core::future::future::Future<"}) {
    if (type.starts_with(start)) return true;
  }
  return false;
}

// An async fn only stores its arguments and returns.
bool RunsStraightThrough(const ElfFile& file, Extent function) {
  for (Address at = function.start; at < function.end;) {
    const std::optional<Instruction> instruction = DecodeFlow(file.CodeAt(at), at);
    if (!instruction) return false;
    if (instruction->flow != Instruction::Flow::kNext)
      return instruction->flow == Instruction::Flow::kReturn;
    at = instruction->end;
  }
  return false;
}

}  // namespace

void Caveats::NoteRefused(const Place& place, const Error& why) {
  if (first_refusal_.empty()) {
    first_refusal_ =
        fmt::format("cannot probe {}:{}: {}", match_.label(), place.shown_name(), why.message);
  }
  (place.kind == Kind::kInlined ? refused_copies_ : refused_).insert(place.shown_name());
}

void Caveats::NoteProbed(const Place& place, const EntrySite& entry) {
  // The exits tell a loop from a call.
  const bool probes_exits = match_.wanted().returns() && !match_.wanted().uretprobe();
  if (entry.may_repeat && !probes_exits) repeating_.insert(place.name);
  if (place.is_split) split_.insert(place.name);
  if (place.kind == Kind::kInlined && IsClangCoroutine(place.view.scopes.back()))
    inlined_coroutines_.insert(place.name);
  if (place.symbol == nullptr) return;
  if (module_.planner().IsGoCode(place.address)) {
    if (place.kind == Kind::kFunction && module_.go_table().IsWrapper(place.address))
      go_wrappers_.insert(place.name);
    return;
  }
  if (place.ifunc == nullptr) NoteSharedCode(place);
  if (place.kind != Kind::kFunction) return;
  if (IsRustSymbol(place.symbol->name)) return NoteAsyncFunction(place);
  NoteOldVersions(place);
  NoteCoroutine(place);
  NoteDestructor(place);
}

// A linker may fold functions whose code is the same, and a library may give one several names.
void Caveats::NoteSharedCode(const Place& place) {
  Names others;
  for (const Symbol& other : module_.symbols().SymbolsAt(place.symbol->address)) {
    if (!IsAnotherFunction(*place.symbol, other)) continue;
    const SourceName name = ToSourceName(other.name);
    const bool is_overload = name.plain == ToSourceName(place.symbol->name).plain;
    others.insert(is_overload ? name.signature : name.plain);
  }
  if (others.empty()) return;
  shared_.insert(fmt::format("{} shares its code with {}", place.name,
                             Several({others.begin(), others.end()})));
}

// A glob matches the old versions by itself.
void Caveats::NoteOldVersions(const Place& place) {
  const Symbol& called = place.ifunc != nullptr ? *place.ifunc : *place.symbol;
  if (!called.is_exported || called.is_old_version || IsGlob(match_.where())) return;
  for (const Symbol& other : module_.symbols().symbols()) {
    if (other.is_old_version && other.name == called.name && other.address != called.address)
      old_versions_.insert(fmt::format("{}@{}", place.name, other.version));
  }
}

void Caveats::NoteCoroutine(const Place& place) {
  const std::string name = place.name.substr(0, place.name.find('('));
  if (const auto body = FunctionNamed(module_, name, {".resume", ".actor"}))
    coroutines_.insert(fmt::format("{} (resumed as {})", place.name, *body));
}

void Caveats::NoteAsyncFunction(const Place& place) {
  const auto find_body = [&] {
    return FunctionNamed(module_, place.name, {"::{{closure}}", "::{closure#0}"});
  };
  std::vector<Dwarf_Die> scopes = module_.debug_info().ScopesAround(place.address);
  if (scopes.empty()) {
    if (IsGlob(match_.where()) || !match_.wanted().returns()) return;
    if (find_body() || RunsStraightThrough(module_.file(), place.function))
      maybe_async_.insert(place.name);
    return;
  }
  Dwarf_Attribute attribute;
  Dwarf_Die result;
  if (dwarf_formref_die(dwarf_attr_integrate(scopes.data(), DW_AT_type, &attribute), &result) ==
          nullptr ||
      !IsRustFuture(TextOf(result, DW_AT_name))) {
    return;
  }
  const std::optional<std::string> body = find_body();
  async_.insert(body ? fmt::format("{} (whose body is {})", place.name, *body) : place.name);
}

// A virtual destructor has a second form for `delete`, which may call the first.
void Caveats::NoteDestructor(const Place& place) {
  if (place.name.find("::~") == std::string::npos) return;
  const bool deletes = place.symbol->name.find("D0Ev") != std::string_view::npos;
  (deletes ? deleting_destructors_ : other_destructors_).insert(place.name);
}

void Caveats::AddNoticesTo(sym::Sites& sites, bool is_listing) const {
  const auto add = [&](const Names& names, std::string_view before, std::string_view after) {
    if (names.empty()) return;
    sites.add_notices(fmt::format("{}: {}{}{}", match_.label(), before,
                                  Several({names.begin(), names.end()}), after));
  };
  add(refused_,
      fmt::format("left out {} that cannot be probed: ", Counted(refused_.size(), "function")),
      ". Name one to see why.");
  if (const std::string& problem = module_.go_table_problem(); !problem.empty()) {
    sites.add_notices(
        fmt::format("{}: Go's function table is not used, so names and stacks may be missing: {}.",
                    match_.label(), problem));
  }
  if (is_listing) return;

  add(refused_copies_, "calls of ",
      match_.wanted().returns()
          ? " that were inlined have no return, and are missed. Without -r they are hits."
          : " are missed where they were inlined at an instruction that cannot be probed.");
  add(repeating_, "a loop leads back to the first instruction of ",
      ", so one call may give several hits.");
  add(split_, "the compiler split ",
      ", so calls from the same source file may be inlined and missed.");
  add(shared_, "", ", so calls of either are hits.");
  add(old_versions_, "a program that was linked with an older release calls ",
      " instead. Probe that too, to see its calls.");
  add(go_wrappers_, "Go's compiler wrote ",
      " as a wrapper. Only some calls pass through it, and they go on to the function itself.");
  add(coroutines_, "",
      " is a coroutine. A hit is the call that creates it, and -r times only until it first "
      "suspends. Probe the other name to see each resumption.");
  add(inlined_coroutines_, "",
      " is a coroutine that was inlined, so a resumption there may be a hit too.");
  add(async_, "",
      " is async: a call only makes its future, and -r times only that. The body runs at each "
      "poll, so probe that.");
  add(maybe_async_, "there is no debug info for ",
      ". If that is an async fn, -r times only the making of its future. Build with -g to know.");

  Names twice;
  std::set_intersection(deleting_destructors_.begin(), deleting_destructors_.end(),
                        other_destructors_.begin(), other_destructors_.end(),
                        std::inserter(twice, twice.end()));
  add(twice, "",
      " has a second form for `delete`, which may call the first. Such a deletion is two hits.");
}

}  // namespace pmud
