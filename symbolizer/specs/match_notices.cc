#include "symbolizer/specs/match_notices.h"

#include <algorithm>

#include "common/text.h"
#include "symbolizer/dwarf/dies.h"
#include "symbolizer/names/function_index.h"
#include "symbolizer/specs/wanted.h"

namespace pmud {
namespace {

using Kind = SpecMatch::Kind;

// Names such as __libc_malloc, which a C library gives its functions for its own use.
bool IsReserved(std::string_view name) { return name.starts_with('_') && !IsMangled(name); }

// Whether a user would take `other` for another function, not for another spelling of `own`.
bool IsAnotherFunction(const Symbol& own, const Symbol& other) {
  if (other.is_old_version || other.is_ifunc || (other.size == 0 && own.size != 0)) return false;
  if (other.name == own.name || IsReserved(other.name)) return false;
  const SourceName mine = ToSourceName(own.name);
  const SourceName theirs = ToSourceName(other.name);
  if (IsReserved(own.name)) return mine.plain.find(theirs.plain) == std::string::npos;
  // As open and open64.
  if (mine.plain == theirs.plain + "64" || theirs.plain == mine.plain + "64") return false;
  return mine.plain != theirs.plain || mine.signature != theirs.signature;
}

// Returns `name` with the first of the suffixes for which the module has such a function.
std::optional<std::string> FunctionNamed(Module& module, const std::string& name,
                                         std::initializer_list<std::string_view> suffixes) {
  for (const std::string_view suffix : suffixes) {
    const std::string whole = name + std::string(suffix);
    if (!module.functions().FindExact(whole).empty()) return whole;
    if (!module.inlined_functions().FindExact(whole).empty()) return whole;
  }
  return std::nullopt;
}

// Clang's debug info describes a coroutine's call and its resumption alike, so an inlined copy may
// be either.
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

bool ReturnsRustFuture(Dwarf_Die function) {
  std::optional<Dwarf_Die> type = TypeEntryOf(function);
  return type && IsRustFuture(TextOf(*type, DW_AT_name));
}

std::string_view WhyCopiesAreMissed(const sym::Wanted& wanted) {
  if (wanted.is_for_under())
    return " that were inlined have no return, so --under misses the hits under them.";
  if (EndsAtReturn(wanted))
    return " that were inlined have no return, and are missed. Without -r they are hits.";
  return " are missed where they were inlined at an instruction that cannot be probed.";
}

}  // namespace

void MatchNotices::NoteRefused(const SpecMatch& match, const Error& why) {
  if (first_refusal_.empty()) {
    first_refusal_ =
        fmt::format("cannot probe {}:{}: {}", request_.label(), match.shown_name(), why.message);
  }
  Names& names = match.kind == Kind::kInlined ? refused_copies_ : refused_;
  names.insert(match.shown_name());
}

void MatchNotices::NoteProbed(const SpecMatch& match, const EntrySite& entry) {
  // When the exits are probed, a jump back to the entry is recognized, and is not taken for a call.
  const bool probes_exits = EndsAtReturn(request_.wanted()) && !request_.wanted().uretprobe();
  if (entry.may_repeat && !probes_exits) looping_to_entry_.insert(match.name);
  if (match.is_split) split_.insert(match.name);
  if (match.kind == Kind::kInlined && IsClangCoroutine(match.view.scopes.back()))
    inlined_coroutines_.insert(match.name);
  if (match.symbol == nullptr) return;
  if (module_.planner().IsGoCode(match.address)) {
    if (match.kind == Kind::kFunction && module_.go_table().IsWrapper(match.address))
      go_wrappers_.insert(match.name);
    return;
  }
  // The rest is advice on what to name, and a command chooses its optional SPECs by itself.
  if (request_.wanted().is_optional()) return;
  if (match.ifunc == nullptr) NoteSharedCode(match);
  if (match.kind != Kind::kFunction) return;
  if (IsRustSymbol(match.symbol->name)) return NoteAsyncFunction(match);
  NoteOldVersions(match);
  NoteCoroutine(match);
  NoteDestructor(match);
}

// A linker may fold functions whose code is the same, and a library may give one several names.
void MatchNotices::NoteSharedCode(const SpecMatch& match) {
  Names others;
  for (const Symbol& other : module_.symbols().SymbolsAt(match.symbol->address)) {
    if (!IsAnotherFunction(*match.symbol, other)) continue;
    const SourceName name = ToSourceName(other.name);
    const bool is_overload = name.plain == ToSourceName(match.symbol->name).plain;
    others.insert(is_overload ? name.signature : name.plain);
  }
  if (others.empty()) return;
  sharing_code_.insert(fmt::format("{} shares its code with {}", match.name,
                                   Several({others.begin(), others.end()})));
}

// Programs that were linked with an older release of a library may call another version of the
// function. A glob needs no notice, since it matches those too.
void MatchNotices::NoteOldVersions(const SpecMatch& match) {
  const Symbol& called = match.ifunc != nullptr ? *match.ifunc : *match.symbol;
  if (!called.is_exported || called.is_old_version || IsGlob(request_.where())) return;
  for (const Symbol& other : module_.symbols().symbols()) {
    if (other.is_old_version && other.name == called.name && other.address != called.address)
      old_versions_.insert(fmt::format("{}@{}", match.name, other.version));
  }
}

void MatchNotices::NoteCoroutine(const SpecMatch& match) {
  const std::string name = match.name.substr(0, match.name.find('('));
  if (const auto body = FunctionNamed(module_, name, {".resume", ".actor"}))
    coroutines_.insert(fmt::format("{} (resumed as {})", match.name, *body));
}

void MatchNotices::NoteAsyncFunction(const SpecMatch& match) {
  const auto find_body = [&] {
    return FunctionNamed(module_, match.name, {"::{{closure}}", "::{closure#0}"});
  };
  std::vector<Dwarf_Die> scopes = module_.debug_info().ScopesAround(match.address);
  if (scopes.empty()) {
    // Without debug info there is only a guess, which is not worth making for every match of a
    // glob.
    if (IsGlob(request_.where()) || !request_.wanted().returns()) return;
    // An async fn has no branch or call, since it only stores its arguments in its future.
    if (find_body() || module_.planner().RunsStraightToReturn(match.function))
      maybe_async_.insert(match.name);
    return;
  }
  if (!ReturnsRustFuture(scopes.front())) return;
  const std::optional<std::string> body = find_body();
  async_.insert(body ? fmt::format("{} (whose body is {})", match.name, *body) : match.name);
}

// A virtual destructor has a second form for `delete`, which may call the first.
void MatchNotices::NoteDestructor(const SpecMatch& match) {
  if (match.name.find("::~") == std::string::npos) return;
  constexpr std::string_view kDeletingDestructor = "D0Ev";  // As it is mangled.
  const bool deletes = match.symbol->name.find(kDeletingDestructor) != std::string_view::npos;
  Names& names = deletes ? deleting_destructors_ : other_destructors_;
  names.insert(match.name);
}

void MatchNotices::AddNoticesTo(sym::Sites& sites, bool is_listing) const {
  const auto add = [&](const Names& names, std::string_view before, std::string_view after) {
    if (names.empty()) return;
    sites.add_notices(fmt::format("{}: {}{}{}", request_.label(), before,
                                  Several({names.begin(), names.end()}), after));
  };
  add(refused_,
      fmt::format("left out {} that cannot be probed: ", Counted(refused_.size(), "function")),
      ". Name one to see why.");
  if (const std::string& problem = module_.go_table_problem(); !problem.empty()) {
    sites.add_notices(
        fmt::format("{}: Go's function table is not used, so names and stacks may be missing: {}.",
                    request_.label(), problem));
  }
  if (is_listing) return;

  add(refused_copies_, "calls of ", WhyCopiesAreMissed(request_.wanted()));
  add(looping_to_entry_, "a loop leads back to the first instruction of ",
      ", so one call may give several hits.");
  add(split_, "the compiler split ",
      ", so calls from the same source file may be inlined and missed.");
  add(sharing_code_, "", ", so calls of either are hits.");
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
