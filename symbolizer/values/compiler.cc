#include "symbolizer/values/compiler.h"

#include <algorithm>

#include "common/limits.h"
#include "symbolizer/values/site_resolver.h"

namespace pmud {
namespace {

constexpr int kMaxStructDepth = 3;
constexpr size_t kMaxStructFields = 16;

bool IsCounted(const sym::Wanted& wanted, std::string_view name) {
  return !wanted.only_counts() || std::ranges::count(wanted.counted_fields(), name) > 0;
}

}  // namespace

class ValueCompiler::Run {
 public:
  Run(const ValueCompiler& compiler, const ValueSite& site, sym::Site& out)
      : compiler_(compiler),
        wanted_(*compiler.wanted_),
        site_(site),
        out_(out),
        scope_(site, steps_),
        evaluator_(scope_, compiler.captures_, wanted_.returns(), steps_) {}

  Result<> CompileAll() {
    if (compiler_.filter_) Require(*compiler_.filter_);
    for (const Capture& capture : compiler_.captures_) AddCapture(capture);
    if (site_.marker != nullptr && (wanted_.all_args() || compiler_.captures_.empty())) {
      for (uint32_t i = 0; i < site_.marker->arguments.size(); ++i) {
        Add(fmt::format("arg{}", i), [&] { return scope_.Argument(i); });
      }
    } else if (wanted_.all_args()) {
      AddParameters();
    }
    if (wanted_.returns()) {
      Add(std::string(kRetvalName), [&]() -> Result<Operand> {
        const Operand retval = scope_.Retval();
        const auto* object = std::get_if<Object>(&retval);
        if (object == nullptr) return retval;
        const pb::Field type = *object->type.AsNumber();
        return {Number{object->storage.Read(steps_, WidthOf(type)), type}};
      });
    }
    if (!scope_.doubt().empty()) out_.add_remarks(scope_.doubt());
    PMUD_ASSIGN(*out_.mutable_program(), steps_.Finish(out_.fields_size()));
    return Ok{};
  }

 private:
  using Source = std::function<Result<Operand>()>;

  void AddFault(std::string_view expression, const Error& error) {
    sym::Fault& fault = *out_.add_faults();
    fault.set_expression(std::string(expression));
    fault.set_message(error.message);
  }

  // Each side of an && is a test of its own, so that one about the entry rejects a call there.
  void Require(const Expression& condition) {
    if (condition.kind == Expression::Kind::kBinary && condition.text == "&&") {
      for (const Expression& side : condition.operands) Require(side);
      return;
    }
    steps_.BeginExpression(false);
    Result<Term> holds = evaluator_.EvaluateCondition(condition, wanted_.filter());
    if (holds.ok() && !steps_.missing().empty()) {
      holds = FaultAt(wanted_.filter(), condition.at,
                      fmt::format("this cannot be tested: {}.", steps_.missing()));
    }
    if (!holds.ok()) AddFault(wanted_.filter(), holds.error());
    steps_.Require(holds.ok() ? *holds : Term());
  }

  void AddCapture(const Capture& capture) {
    reads_at_end_ = capture.at_return;
    const Source source = [&] { return evaluator_.EvaluateCapture(capture); };
    // A trial, on steps that are then dropped, finds the faults of those that are not wanted too.
    const OpBuilder before = steps_;
    steps_.BeginExpression(reads_at_end_);
    Result<Operand> value = source();
    if (value.ok()) value = Check(capture, *value);
    steps_ = before;
    if (!value.ok()) AddFault(capture.source, value.error());
    Add(capture.name, [&] {
      return value.ok() ? source()
                        : Error{value.error().message.substr(0, value.error().message.find('\n'))};
    });
    reads_at_end_ = false;
  }

  Result<Operand> Check(const Capture& capture, const Operand& value) {
    const Result<Operand> simple = Simplify(value, steps_);
    if (!simple.ok()) return value;  // a struct
    const auto* number = std::get_if<Number>(&*simple);
    const auto* blob = std::get_if<Blob>(&*simple);
    if (number == nullptr && (blob == nullptr || blob->is_comm))
      return FaultAt(
          capture.source, capture.value.at,
          "this is not a value of the program's. Capture an argument, as in n=arg0:u64.");
    if (capture.at_return && number != nullptr && !number->term.is_at_end &&
        steps_.missing().empty()) {
      return FaultAt(capture.source, capture.value.at,
                     "@return reads memory, and this is not in memory. For what it points to, put "
                     "* before it.");
    }
    return value;
  }

  void AddParameters() {
    if (const std::optional<UnreadDebugInfo>& unread = scope_.unread()) {
      AddFault("--args", Fail("--args needs debug info, which was not read: {}. {} Or capture by "
                              "position, as in -a n=arg0:u64.",
                              unread->cause, unread->fix));
    } else if (scope_.lacks_types()) {
      AddFault("--args",
               Fail("--args needs debug info with types, and the function's has only lines, as "
                    "with -g1. Build with -g, or capture by position, as in -a n=arg0:u64."));
    } else if (!scope_.has_debug_info()) {
      AddFault("--args", Fail("--args needs debug info, which the function lacks. Install it, "
                              "build with -g, or capture by position, as in -a n=arg0:u64."));
    }
    for (const Scope::Variable& parameter : scope_.parameters())
      Add(parameter.name, [&] { return Operand(scope_.Read(parameter)); });
  }

  // A struct's members become fields of their own. `source` is called once for each.
  void Add(const std::string& name, const Source& source, int depth = 0) {
    const auto is_it = [&](const pb::Field& field) { return field.name() == name; };
    if (std::ranges::any_of(out_.fields(), is_it)) return;
    const OpBuilder before = steps_;
    steps_.BeginExpression(reads_at_end_);
    Result<Operand> value = source();
    const std::optional<Object> whole =
        value.ok() && std::holds_alternative<Object>(*value)
            ? std::optional(WithoutReferences(std::get<Object>(*value), steps_))
            : std::nullopt;
    if (value.ok()) value = Simplify(whole ? *whole : *value, steps_);
    const std::vector<Member> members =
        whole && !value.ok() ? MembersOf(whole->type) : std::vector<Member>();
    const bool is_expanded =
        !members.empty() && depth < kMaxStructDepth && members.size() <= kMaxStructFields;
    if (!is_expanded && IsCounted(wanted_, name) && HasRoomFor(name) && AddField(name, value))
      return;
    steps_ = before;
    for (size_t i = 0; is_expanded && i < members.size(); ++i) {
      Add(
          name + '.' + members[i].name,
          [&]() -> Result<Operand> {
            PMUD_ASSIGN(const Operand record, source());
            const Object around = WithoutReferences(std::get<Object>(record), steps_);
            return {MemberOf(around, members[i], steps_)};
          },
          depth + 1);
    }
  }

  // The last place is for the return value.
  bool HasRoomFor(const std::string& name) {
    if (static_cast<size_t>(out_.fields_size()) + (name == kRetvalName ? 0 : 1) < kMaxFields)
      return true;
    if (!std::exchange(is_full_, true)) {
      out_.add_remarks(
          fmt::format("{} and what follows it are left out, because a probe has at most {} values",
                      name, kMaxFields));
    }
    return false;
  }

  // Returns whether it needs its steps, which one that is always missing does not.
  bool AddField(const std::string& name, const Result<Operand>& value) {
    const uint32_t index = out_.fields_size();
    pb::Field& field = *out_.add_fields();
    if (!value.ok()) {
      std::string_view why = value.error().message;
      if (why.ends_with('.')) why.remove_suffix(1);
      steps_.Missing(why);
    } else if (const auto* blob = std::get_if<Blob>(&*value)) {
      field = blob->type;
      steps_.Keep(
          field.is_list() ? steps_.SendList(blob->span, blob->list) : steps_.Send(blob->span),
          index);
    } else {
      field = std::get<Number>(*value).type;
      steps_.Keep(std::get<Number>(*value).term, index);
    }
    field.set_name(name.substr(0, kMaxNameBytes));
    field.set_missing(steps_.missing().substr(0, kMaxNameBytes));
    field.set_is_retval(wanted_.returns() && name == kRetvalName);
    return field.missing().empty();
  }

  const ValueCompiler& compiler_;
  const sym::Wanted& wanted_;
  const ValueSite& site_;
  sym::Site& out_;
  OpBuilder steps_;
  Scope scope_;
  Evaluator evaluator_;
  bool reads_at_end_ = false;
  bool is_full_ = false;
};

Result<ValueCompiler> ValueCompiler::For(const sym::Wanted& wanted) {
  ValueCompiler compiler(wanted);
  for (const std::string& source : wanted.captures()) {
    PMUD_ASSIGN(compiler.captures_.emplace_back(), ParseCapture(source));
  }
  if (!wanted.filter().empty()) {
    PMUD_ASSIGN(compiler.filter_, ParseFilter(wanted.filter()));
  }
  return compiler;
}

bool ValueCompiler::has_work() const {
  return !captures_.empty() || filter_ || wanted_->all_args() ||
         (wanted_->returns() && IsCounted(*wanted_, kRetvalName));
}

Result<> ValueCompiler::Compile(const ValueSite& site, sym::Site& out) const {
  // What was read of it may lack names and types, and would give wrong values.
  ValueSite usable = site;
  if (site.info.UnreadAt(site.address)) usable.scopes.clear();
  return Run(*this, usable, out).CompileAll();
}

}  // namespace pmud
