#include "symbolizer/values/compiler.h"

#include <algorithm>
#include <functional>
#include <span>

#include "common/limits.h"
#include "symbolizer/values/objects/reading.h"
#include "symbolizer/values/objects/result_list.h"
#include "symbolizer/values/site_resolver.h"
#include "trace/contents.h"

namespace pmud {
namespace {

// A struct is shown member by member only within these limits.
constexpr int kMaxStructDepth = 3;
constexpr size_t kMaxStructFields = 16;

// When hits are only counted, only the values that they are grouped by or summed are needed.
bool IsValueNeeded(const sym::Wanted& wanted, std::string_view name) {
  return !wanted.only_counts() || std::ranges::count(wanted.counted_fields(), name) > 0;
}

Result<> CheckHasParameterInfo(const Scope& scope) {
  if (const std::optional<UnreadDebugInfo>& unread = scope.unread()) {
    return Fail(
        "--args needs debug info, which was not read: {}. {} Or capture by position, as in -a "
        "n=arg0:u64.",
        unread->cause, unread->fix);
  }
  if (scope.lacks_types()) {
    return Fail(
        "--args needs debug info with types, and the function's has only lines, as with -g1. Build "
        "with -g, or capture by position, as in -a n=arg0:u64.");
  }
  if (scope.has_debug_info()) return Ok{};
  return Fail(
      "--args needs debug info, which the function lacks. Install it, build with -g, or capture by "
      "position, as in -a n=arg0:u64.");
}

// Returns the members of a struct that is small enough for each to be a value of its own.
std::vector<Member> FlatMembersOf(const Object& object) {
  const std::optional<SequenceLayout> layout = SequenceLayoutOf(object.type);
  if (layout && !NeedsContents(object)) return {};
  std::vector<Member> members = MembersOf(object.type);
  if (members.size() > kMaxStructFields) return {};
  return members;
}

// Writes the program and the fields of one site.
class SiteCompiler {
 public:
  SiteCompiler(const sym::Wanted& wanted, std::span<const Capture> captures, const ValueSite& site,
               ContentsBudget& budget, sym::Site& out)
      : wanted_(wanted),
        captures_(captures),
        site_(site),
        budget_(budget),
        out_(out),
        scope_(site, ops_),
        resolver_(scope_, captures, wanted.returns(), ops_) {
    // Go is never patched.
    if (wanted.may_be_patched() && !site.is_go) ops_.AllowVectorRegisters();
  }

  void AddFilter(const Expression& filter) {
    const Result<> compiled =
        ExpressionCompiler(wanted_.filter(), resolver_, ops_).CompileFilter(filter);
    if (compiled.ok()) return;
    AddError(wanted_.filter(), compiled.error());
    // A filter that has no meaning at a site passes none of its hits.
    ops_.Require(Term::Constant(0));
  }

  // Call this before AddValues, so that the key is the first field.
  void AddKey(const Capture& key) {
    key_name_ = key.name;
    AddCapture(key);
    const bool is_one_value = out_.fields_size() == 1 && out_.fields(0).name() == key.name;
    if (!is_one_value) {
      AddError(key.source,
               ErrorInSource(key.source, key.value.at,
                             "a key is one value. Name a member, or use the struct's address."));
    }
  }

  void AddValues() {
    for (const Capture& capture : captures_) AddCapture(capture);
    if (site_.marker != nullptr && (wanted_.all_args() || captures_.empty())) {
      for (uint32_t i = 0; i < site_.marker->arguments.size(); ++i)
        AddValue({fmt::format("arg{}", i), [&] { return scope_.Argument(i); }});
    } else if (wanted_.all_args()) {
      AddParameters();
    }
    if (wanted_.returns() && !wanted_.begins_pair()) AddResults();
  }

  Result<> Finish() {
    if (!scope_.argument_warning().empty()) out_.add_remarks(scope_.argument_warning());
    PMUD_ASSIGN(*out_.mutable_program(), ops_.FinishForKernel(out_.fields_size()));
    return Ok{};
  }

 private:
  struct NamedValue {
    std::string name;
    // Adds the ops that find the value. Registers do not last from one field to the next, so for a
    // struct this is called again for each member.
    std::function<Result<Operand>()> compile;
    ReadTime read_time = ReadTime::kAtEntry;
    // How many structs it is inside.
    int depth = 0;
    pb::Field::Role role = pb::Field::ROLE_VALUE;
  };

  void AddError(std::string_view expression, const Error& error) {
    sym::ExpressionError& added = *out_.add_errors();
    added.set_expression(std::string(expression));
    added.set_message(error.message);
  }

  void AddCapture(const Capture& capture) {
    const ReadTime read_time = capture.at_return ? ReadTime::kAtEnd : ReadTime::kAtEntry;
    // A dry run finds the errors even of a capture whose value is not needed.
    const OpBuilder before = ops_;
    ops_.BeginExpression(read_time);
    const Result<> checked = CheckCapture(capture);
    ops_ = before;
    if (checked.ok()) {
      AddValue({capture.name, [&] { return resolver_.CompileCapture(capture); }, read_time});
      return;
    }
    AddError(capture.source, checked.error());
    const std::string& message = checked.error().message;
    const std::string first_line = message.substr(0, message.find('\n'));
    AddValue({capture.name, [&] { return Error{first_line}; }, read_time});
  }

  Result<> CheckCapture(const Capture& capture) {
    PMUD_ASSIGN(const Operand operand, resolver_.CompileCapture(capture));
    const Result<Operand> value = ReadValue(operand, ops_);
    // It may be a struct, whose members AddValue will try.
    if (!value.ok()) return Ok{};
    const auto* number = std::get_if<Number>(&*value);
    const auto* blob = std::get_if<Blob>(&*value);
    if (number == nullptr && (blob == nullptr || blob->input)) {
      return ErrorInSource(
          capture.source, capture.value.at,
          "this is not a value of the program's. Capture an argument, as in n=arg0:u64.");
    }
    const bool is_known_at_entry =
        number != nullptr && !number->term.is_at_end && ops_.missing().empty();
    if (capture.at_return && is_known_at_entry) {
      return ErrorInSource(capture.source, capture.value.at,
                           "@return reads memory, and this is not in memory. For what it points "
                           "to, put * before it.");
    }
    return Ok{};
  }

  void AddParameters() {
    const Result<> has_info = CheckHasParameterInfo(scope_);
    if (!has_info.ok()) AddError("--args", has_info.error());
    for (const Scope::Variable& parameter : scope_.parameters())
      AddValue({parameter.name, [&] { return AsOperand(scope_.Read(parameter)); }});
  }

  void AddResults() {
    const size_t go_results = scope_.go_result_count();
    if (go_results > 1 || (go_results == 1 && wanted_.only_counts())) {
      // A parameter may have that name.
      const bool is_taken = std::ranges::count(out_.fields(), kResultsName, &pb::Field::name) > 0;
      AddValue({.name = is_taken ? "all results" : std::string(kResultsName),
                .compile = [&] { return scope_.GoResults(); },
                .role = pb::Field::ROLE_ALL_RESULTS});
    }
    AddValue({.name = std::string(kRetvalName),
              .compile = [&] { return PlainRetval(); },
              .role = go_results == 1 ? pb::Field::ROLE_ONLY_RESULT : pb::Field::ROLE_VALUE});
  }

  // Unless the user asks for more, a returned pointer or reference is not followed.
  Operand PlainRetval() {
    Operand retval = scope_.Retval();
    const Object* object = ObjectIn(retval);
    const std::optional<pb::Field> number =
        object != nullptr ? object->type.AsNumber() : std::nullopt;
    return number ? ReadAs(*object, *number, ops_) : retval;
  }

  // Adds a field for the value, or one for each of its members if it is a small struct.
  void AddValue(const NamedValue& named) {
    if (std::ranges::count(out_.fields(), named.name, &pb::Field::name) > 0) return;
    const OpBuilder before = ops_;
    ops_.BeginExpression(named.read_time);
    Result<Operand> value = named.compile();
    std::vector<Member> members;
    bool has_contents = false;
    if (const Object* object = value.ok() ? ObjectIn(*value) : nullptr) {
      const Object whole = WithoutReferences(*object, ops_);
      if (named.depth < kMaxStructDepth && named.name != kRetvalName)
        members = FlatMembersOf(whole);
      has_contents =
          named.role != pb::Field::ROLE_INTERNAL && ShowsAsContents(whole, named, members);
      value = has_contents ? AsOperand(whole) : ReadValue(AsOperand(whole), ops_);
    }

    const bool is_only_members = !has_contents && !members.empty();
    if (is_only_members || !AddFieldIfWanted(named, value)) ops_ = before;
    if (has_contents && named.name == key_name_) return;
    // Scripts may read the members of a container's own struct, so JSON has those too.
    for (const Member& member : members)
      AddMember(named, member, has_contents ? pb::Field::ROLE_INTERNAL : named.role);
  }

  static bool ShowsAsContents(const Object& object, const NamedValue& named,
                              const std::vector<Member>& flat_members) {
    if (NeedsContents(object)) return true;
    const std::optional<SequenceLayout> layout = SequenceLayoutOf(object.type);
    if (layout && layout->character_bytes > 0) return false;
    // retval is only ever a number or text.
    if (named.name == kRetvalName) return object.type.is_record() || object.type.is_array();
    return object.type.is_record() && !layout && flat_members.empty();
  }

  void AddMember(const NamedValue& record, const Member& member, pb::Field::Role role) {
    const auto compile = [&]() -> Result<Operand> {
      PMUD_ASSIGN(const Operand whole, record.compile());
      return AsOperand(MemberOf(WithoutReferences(*ObjectIn(whole), ops_), member, ops_));
    };
    AddValue({record.name + '.' + member.name, compile, record.read_time, record.depth + 1, role});
  }

  // Returns whether the ops that it has added are of any use.
  bool AddFieldIfWanted(const NamedValue& named, const Result<Operand>& value) {
    if (named.name != key_name_ && !IsValueNeeded(wanted_, named.name)) return false;
    const bool is_internal = named.role == pb::Field::ROLE_INTERNAL;
    if (!HasRoomFor(named.name)) {
      if (!is_internal) RemarkOnNoRoom(named.name);
      return false;
    }
    pb::Field field = CompileField(value, out_.fields_size());
    const bool is_known = field.missing().empty();
    if (is_internal && (!is_known || HasContents(field))) return false;
    field.set_name(named.name.substr(0, kMaxNameBytes));
    field.set_is_retval(wanted_.returns() && named.name == kRetvalName);
    field.set_role(named.role);
    *out_.add_fields() = std::move(field);
    return is_known;
  }

  // The last field is reserved for the return value.
  bool HasRoomFor(const std::string& name) const {
    const size_t most_fields = name == kRetvalName ? kMaxFields : kMaxFields - 1;
    return static_cast<size_t>(out_.fields_size()) < most_fields;
  }

  void RemarkOnNoRoom(const std::string& name) {
    if (has_run_out_of_room_) return;
    has_run_out_of_room_ = true;
    out_.add_remarks(
        fmt::format("{} and what follows it are left out, because a probe has at most {} values",
                    name, kMaxFields));
  }

  // `value` is a Number, a Blob, something that has contents, or the reason why the field is always
  // missing.
  pb::Field CompileField(const Result<Operand>& value, uint32_t index) {
    pb::Field field;
    ContentsWriter contents(site_, budget_, ops_);
    if (!value.ok()) {
      std::string_view why = value.error().message;
      if (why.ends_with('.')) why.remove_suffix(1);
      ops_.Missing(why);
    } else if (const Object* object = ObjectIn(*value)) {
      return contents.Capture(*object, index);
    } else if (const std::vector<Object>* results = ResultListIn(*value)) {
      return contents.Capture(*results, index);
    } else if (const auto* blob = std::get_if<Blob>(&*value)) {
      if (IsWideText(blob->type)) return contents.Capture(*blob, index);
      field = blob->type;
      const Term length =
          field.is_list() ? ops_.SendList(blob->memory, blob->list) : ops_.Send(blob->memory);
      ops_.Keep(length, index);
    } else {
      const auto& number = std::get<Number>(*value);
      field = number.type;
      ops_.Keep(number.term, index);
    }
    field.set_missing(ops_.missing().substr(0, kMaxNameBytes));
    return field;
  }

  const sym::Wanted& wanted_;
  std::span<const Capture> captures_;
  const ValueSite& site_;
  ContentsBudget& budget_;
  sym::Site& out_;
  OpBuilder ops_;
  Scope scope_;
  SiteResolver resolver_;
  std::optional<std::string> key_name_;
  bool has_run_out_of_room_ = false;
};

}  // namespace

Result<ValueCompiler> ValueCompiler::For(const sym::Wanted& wanted) {
  ValueCompiler compiler(wanted);
  for (const std::string& source : wanted.captures()) {
    PMUD_ASSIGN(Capture capture, ParseCapture(source));
    compiler.captures_.push_back(std::move(capture));
  }
  if (!wanted.filter().empty()) {
    PMUD_ASSIGN(compiler.filter_, ParseFilter(wanted.filter()));
  }
  if (!wanted.key().empty()) {
    PMUD_ASSIGN(compiler.key_, ParseCapture(wanted.key()));
  }
  return compiler;
}

bool ValueCompiler::has_work() const {
  return !captures_.empty() || filter_ || key_ || wanted_->all_args() ||
         (wanted_->returns() && !wanted_->begins_pair() &&
          (IsValueNeeded(*wanted_, kRetvalName) || IsValueNeeded(*wanted_, kResultsName)));
}

Result<> ValueCompiler::Compile(const ValueSite& site, sym::Site& out) const {
  // Debug info that could be read only in part may lack names and types, and so give wrong values.
  ValueSite usable = site;
  usable.lookups = &lookups_;
  usable.begins_pair = wanted_->begins_pair();
  if (site.info.UnreadAt(site.address)) usable.scopes.clear();
  SiteCompiler compiler(*wanted_, captures_, usable, budget_, out);
  if (filter_) compiler.AddFilter(*filter_);
  if (key_) compiler.AddKey(*key_);
  compiler.AddValues();
  return compiler.Finish();
}

}  // namespace pmud
