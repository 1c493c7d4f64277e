#include "symbolizer/values/contents/go_runtime.h"

#include "symbolizer/values/locations/thread_locals.h"
#include "symbolizer/values/types/members.h"

namespace pmud {
namespace {

constexpr unsigned kGoDescriptorAttribute = DW_AT_lo_user + 0x904;
constexpr size_t kMaxOwnTypes = 16;

struct KnownError {
  std::string_view type;
  std::string_view text;
  std::vector<std::string_view> members;
  // It is looked for in interfaces that are inside at most this many others.
  int deepest = 0;
};

const std::vector<KnownError>& KnownErrors() {
  static const std::vector<KnownError> kErrors{
      {"*errors.errorString", "{}", {"s"}, 2},
      {"syscall.Errno", "{}", {}, 2},
      {"*fmt.wrapError", "{}", {"msg"}, 1},
      {"*fmt.wrapErrors", "{}", {"msg"}, 0},
      {"*io/fs.PathError", "{} {}: {}", {"Op", "Path", "Err"}, 0},
      {"*os.SyscallError", "{}: {}", {"Syscall", "Err"}, 1},
      {"*os.LinkError", "{} {} {}: {}", {"Op", "Old", "New", "Err"}, 0},
      {"*strconv.NumError", R"(strconv.{}: parsing "{}": {})", {"Func", "Num", "Err"}, 0},
      {"context.deadlineExceededError", "context deadline exceeded", {}, 1},
      {"*internal/poll.DeadlineExceededError", "i/o timeout", {}, 1},
      {"internal/poll.errNetClosing", "use of closed network connection", {}, 1},
      {"*github.com/pkg/errors.fundamental", "{}", {"msg"}, 0},
      // Its text needs the methods of its addresses, so it is shown by its members.
      {"*net.OpError", "", {"Op", "Net", "Err"}, 0},
  };
  return kErrors;
}

// Go itself names a type by the last part of its package's path.
std::string WithoutImportPath(std::string_view name) {
  const size_t slash = name.rfind('/');
  if (slash == std::string_view::npos) return std::string(name);
  return fmt::format("{}{}", name.starts_with('*') ? "*" : "", name.substr(slash + 1));
}

// Returns "net/http." for "net/http.(*Server).Serve".
std::string_view PackagePrefixOf(std::string_view name) {
  name = name.substr(0, name.find('['));
  const size_t slash = name.rfind('/');
  return name.substr(0, name.find('.', slash == std::string_view::npos ? 0 : slash) + 1);
}

// An interface holds a struct that is only a pointer in place, and any other through its address.
bool MayBeOnlyAPointer(const SourceType& type) {
  if (type.is_pointer() || type.bytes() != sizeof(Address) || type.AsNumber()) return false;
  const std::vector<Member> members = MembersOf(type);
  return members.empty() || std::ranges::any_of(members, [](const Member& member) {
           return member.type.bytes() == sizeof(Address) && member.type.encoding() == 0;
         });
}

}  // namespace

GoRuntime::GoRuntime(const ValueSite& site) : info_(site.info) {
  const std::optional<DataSymbol> first = FindSymbolAt(site, "runtime.types");
  const std::optional<DataSymbol> end = FindSymbolAt(site, "runtime.etypes");
  if (!first || !end) return;
  descriptors_ = {first->value, end->value};
  if (const std::optional<DataSymbol> texts = FindSymbolAt(site, "syscall.errors"))
    errno_texts_ = {texts->value, texts->value + texts->bytes};
  ForEachUnit(info_.dwarf(), [&](Dwarf_Die& unit) {
    if (dwarf_srclang(&unit) != DW_LANG_Go) return;
    ForEachChild(unit, [&](Dwarf_Die& die) {
      const std::string_view name = TextOf(die, DW_AT_name);
      if (dwarf_tag(&die) == DW_TAG_subprogram && name.ends_with(".Error"))
        error_methods_.insert(name);
      const bool is_concrete = dwarf_tag(&die) != DW_TAG_typedef;
      if (is_concrete && dwarf_hasattr(&die, kGoDescriptorAttribute) != 0) types_[name] = die;
    });
  });
}

std::optional<GoDynamicType> GoRuntime::TypeNamed(std::string_view name) const {
  const auto found = types_.find(name);
  if (found == types_.end()) return std::nullopt;
  Dwarf_Die die = found->second;
  Dwarf_Attribute attribute;
  Dwarf_Addr place = 0;
  dwarf_formaddr(dwarf_attr(&die, kGoDescriptorAttribute, &attribute), &place);
  // Some releases give the address, and others the offset.
  if (descriptors_->Contains(place)) {
    if (place < descriptors_->end - descriptors_->start) return std::nullopt;
    place -= descriptors_->start;
  }
  const SourceType type = SourceType::Itself(die, info_);
  if (place == 0 || MayBeOnlyAPointer(type)) return std::nullopt;
  return GoDynamicType{std::string(name), place, type};
}

bool GoRuntime::HasErrorMethod(std::string_view type_name) const {
  const bool is_pointer = type_name.starts_with('*');
  if (is_pointer) type_name.remove_prefix(1);
  if (error_methods_.contains(fmt::format("{}.Error", type_name))) return true;
  const std::string_view package = PackagePrefixOf(type_name);
  return is_pointer && error_methods_.contains(
                           fmt::format("{}(*{}).Error", package, type_name.substr(package.size())));
}

void GoRuntime::AddOwnTypes(bool is_error, std::string_view package,
                            std::vector<GoDynamicType>& types) const {
  for (const std::string& prefix : {fmt::format("*{}", package), std::string(package)}) {
    for (auto own = types_.lower_bound(prefix); own != types_.end(); ++own) {
      const std::string_view name = own->first;
      if (!name.starts_with(prefix) || types.size() == kMaxOwnTypes) break;
      if (is_error && !HasErrorMethod(name)) continue;
      if (std::optional<GoDynamicType> type = TypeNamed(name)) types.push_back(*std::move(type));
    }
  }
}

std::vector<GoDynamicType> GoRuntime::LikelyTypes(bool is_error, int depth,
                                                  std::string_view function) const {
  std::vector<GoDynamicType> own_types;
  if (depth == 0) {
    const std::string_view package = PackagePrefixOf(function);
    if (!package.empty()) AddOwnTypes(is_error, package, own_types);
    if (package != "main.") AddOwnTypes(is_error, "main.", own_types);
  }
  std::vector<GoDynamicType> types;
  for (const KnownError& known : KnownErrors()) {
    std::optional<GoDynamicType> type = TypeNamed(known.type);
    if (!is_error || depth > known.deepest || !type) continue;
    std::erase_if(own_types, [&](const GoDynamicType& own) { return own.name == known.type; });
    type->name = WithoutImportPath(known.type);
    type->text = known.text;
    type->members = known.members;
    types.push_back(*std::move(type));
  }
  types.insert(types.end(), own_types.begin(), own_types.end());
  return types;
}

}  // namespace pmud
