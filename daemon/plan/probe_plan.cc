#include "daemon/plan/probe_plan.h"

#include <compare>
#include <map>
#include <set>

#include "common/limits.h"
#include "common/probe_names.h"
#include "common/text.h"
#include "daemon/plan/call_ends.h"
#include "daemon/plan/explanation.h"
#include "daemon/plan/found_site.h"
#include "daemon/plan/pair_plan.h"
#include "daemon/plan/review/shadow_stacks.h"
#include "daemon/plan/review/site_review.h"
#include "daemon/plan/spec_files.h"
#include "daemon/plan/under_plan.h"
#include "daemon/plan/value_plan.h"
#include "daemon/symbols/spec_question.h"

namespace pmud {
namespace {

using File = std::shared_ptr<CodeFile>;

// Other sessions get their turn on the event loop this often.
constexpr size_t kProbesBetweenYields = 1024;

// Matches with an equal key become one probe, even if they come from different SPECs.
struct ProbeKey {
  uint64_t file_id = 0;
  uint64_t offset = 0;
  std::string name;

  auto operator<=>(const ProbeKey&) const = default;
};

// The functions that one SPEC matches in one file but that cannot be probed.
struct LeftOut {
  std::vector<std::string> without_returns;
  std::vector<std::string> not_admitted;
  std::optional<Error> last_reason;

  size_t count() const { return without_returns.size() + not_admitted.size(); }
};

// Which part of the request a SPEC is.
enum class Role { kProbe, kUntil, kUnder };

ProbeSite EntrySiteFor(const File& file, const sym::Site& site) {
  ProbeSite entry = SiteFor(*file, site);
  entry.action.is_entry = 1;
  return entry;
}

ReviewedTargets TargetsToReview(const std::vector<TargetProcess>& targets) {
  ReviewedTargets reviewed;
  for (const TargetProcess& target : targets) {
    reviewed.all.push_back(target.pid);
    if (!target.from_exec) reviewed.running.push_back(target.pid);
  }
  return reviewed;
}

class ProbePlanner {
 public:
  ProbePlanner(const pb::TraceRequest& request, Purpose purpose, Services& services,
               TracePlan& plan)
      : request_(request),
        explains_(purpose == Purpose::kExplain),
        services_(services),
        plan_(plan),
        values_(plan),
        call_ends_(plan),
        loaded_files_(services.symbolizer, plan.expected_files),
        exits_(std::make_unique<ExitPlanner>(services.symbolizer, plan.expected_files,
                                             request.max_rate() > 0)) {}

  // The SPECs that are added from now on have this role. Those of the probes must come first.
  void BeginRole(Role role) {
    role_ = role;
    if (role != Role::kUntil) return;
    first_end_ = plan_.probes.size();
    probe_keys_.clear();
  }

  Task<Result<>> AddSpec(const pb::Spec& spec, File file) {
    file = exits_->Keep(file);
    const SpecQuestion question = QuestionFor(spec);
    PMUD_CO_ASSIGN(sym::Sites sites, co_await AskAboutSpec(question, *file, services_.symbolizer));
    // Every file that has the symbol is probed, so it does not matter which one the target uses.
    if (spec.is_for_process()) {
      for (sym::Site& site : *sites.mutable_sites()) site.clear_exported_as();
    }
    if (!sites.import().empty()) co_return co_await ErrorForImport(spec, sites.import());
    PMUD_CO_TRY(CheckKeyHasMeaning(Key(), role_ == Role::kUntil, sites));
    for (const std::string& notice : sites.notices()) AddNoticeOnce(notice);

    std::vector<uint64_t> function_starts;
    for (const sym::Site& site : sites.sites()) {
      if (NeedsBody(spec, site)) function_starts.push_back(site.offset() - site.moved_by());
    }
    PMUD_CO_ASSIGN(std::vector<sym::Body> bodies,
                   co_await exits_->FindBodies(*file, function_starts));

    const bool is_new_file = !reviews_.contains(file->id());
    if (is_new_file) {
      NoteUnreadDebugFile(spec, *file);
      co_await BeginReview(spec, *file);
    }
    co_return co_await AddProbes(spec, file, sites, bodies);
  }

  // A glob in FILE may also match a file in which the function is only inlined, for example.
  Task<Result<>> AddSpecUnlessRefused(const pb::Spec& spec, File file) {
    const size_t probes_before = plan_.probes.size();
    Result<> added = co_await AddSpec(spec, std::move(file));
    if (added.ok() || !spec.is_one_of_several()) co_return added;
    if (added.error().code != 0 || plan_.probes.size() > probes_before) co_return added;
    AddNoticeOnce(added.error().message);
    if (!first_refusal_) first_refusal_ = added.error();
    co_return Ok{};
  }

  // Call this once, after the last SPEC.
  Task<Result<>> Finish() {
    if (first_end_.value_or(plan_.probes.size()) == 0)
      co_return first_refusal_.value_or(Fail("the SPECs match nothing"));
    for (const auto& [remark, names] : probes_by_remark_)
      AddNoticeOnce(fmt::format("{}: {}.", SeveralProbes({names.begin(), names.end()}), remark));
    PMUD_CO_TRY(values_.Finish(request_));
    if (request_.has_until()) PMUD_CO_TRY(AddPairs());
    for (auto& file_and_review : reviews_) {
      SiteReview& review = *file_and_review.second;
      const std::vector<std::string> notices = co_await review.Notices(loaded_files_);
      plan_.notices.insert(plan_.notices.end(), notices.begin(), notices.end());
    }
    const bool has_exits = plan_.instrumentation.settings.returns;
    if (has_exits) co_await call_ends_.AddSites(*exits_, values_.may_fault_at_end());
    if (!request_.under().empty()) {
      if (under_.empty()) co_return Fail("the SPECs of --under match nothing");
      co_await AddUnderSites(under_, *exits_, services_.symbolizer, plan_);
    }
    if (plan_.instrumentation.sites.size() > kMaxSites) {
      co_return Fail("the functions have more than the limit of {} exits. Probe fewer.",
                     WithCommas(kMaxSites));
    }
    plan_.files = exits_->files();
    // The session needs it to plan the exits behind the indirect jumps that calls turn out to take.
    if (has_exits) plan_.exits = std::move(exits_);
    co_return Ok{};
  }

 private:
  // Whether the exits of the SPEC's functions are probed.
  bool EndsAtReturn(const pb::Spec& spec) const {
    if (spec.samples() == pb::Spec::SAMPLES_OF_ENTRIES) return false;
    if (role_ == Role::kProbe) return request_.returns() && !request_.has_until();
    return role_ == Role::kUnder;
  }

  const std::string& Key() const {
    const bool has_own = role_ == Role::kUntil && !request_.until_key().empty();
    return has_own ? request_.until_key() : request_.key();
  }

  SpecQuestion QuestionFor(const pb::Spec& spec) const {
    SpecQuestion question{SpecQuestion::Kind::kResolve, spec};
    const std::vector<TargetProcess>& targets = plan_.instrumentation.targets;
    if (!targets.empty()) question.target = targets.front().pid;

    sym::Wanted& wanted = question.wanted;
    wanted.set_spares_calls(MachineHasShadowStacks());
    wanted.set_may_be_patched(request_.engine() == pb::ENGINE_PATCH);
    wanted.set_explains(explains_);
    wanted.set_is_optional(spec.is_optional());
    wanted.set_key(Key());
    if (role_ != Role::kProbe) {
      wanted.set_returns(EndsAtReturn(spec));
      wanted.set_is_for_under(role_ == Role::kUnder);
      wanted.set_only_counts(true);  // So no value is captured, but for a key.
      return question;
    }
    wanted.set_begins_pair(request_.has_until());
    *wanted.mutable_captures() = spec.captures();
    wanted.set_all_args(spec.all_args());
    wanted.set_filter(spec.filter());
    wanted.set_returns(request_.returns() && spec.samples() != pb::Spec::SAMPLES_OF_ENTRIES);
    wanted.set_uretprobe(EndsAtReturn(spec) && spec.uretprobe());
    wanted.set_until(spec.until());
    wanted.set_only_counts(request_.has_count_by() && plan_.grouping.slowest() == 0);
    *wanted.mutable_counted_fields() = plan_.grouping.values();
    wanted.add_counted_fields(plan_.grouping.sum());
    return question;
  }

  // Whether the function's exits must be found, to probe them or to explain them.
  bool NeedsBody(const pb::Spec& spec, const sym::Site& site) const {
    if (site.kind() != sym::Site::KIND_FUNCTION) return false;
    if (role_ == Role::kUnder) return true;
    return !spec.uretprobe() && !request_.has_until() && (explains_ || EndsAtReturn(spec));
  }

  // The SPEC names a function that its file only calls. The error says which library to probe.
  Task<Error> ErrorForImport(const pb::Spec& spec, std::string symbol) {
    std::set<std::string> symbols;
    symbols.insert(symbol);
    LoadedFiles::Definers definers = co_await loaded_files_.FindDefiners(symbols);
    const std::string cause =
        fmt::format("{} calls \"{}\" but does not define it.", spec.label(), spec.where());
    if (definers.empty())
      co_return Fail("{} Probe the library that does, which is among those that ldd lists.", cause);

    std::string_view library = definers[symbol].front()->path();
    // With a target, a short name such as libc means the target's copy. Without one, it would mean
    // the installed library, so the whole path is needed.
    if (!plan_.instrumentation.targets.empty()) {
      library = BaseName(library);
      library = library.substr(0, library.find(".so"));
    }
    co_return Fail("{} Probe the library that does: {}:{}", cause, library, spec.where());
  }

  // The symbolizer repeats its notices about a file for each SPEC of that file.
  void AddNoticeOnce(const std::string& notice) {
    if (symbolizer_notices_.contains(notice)) return;
    symbolizer_notices_.insert(notice);
    plan_.notices.push_back(notice);
  }

  void NoteUnreadDebugFile(const pb::Spec& spec, CodeFile& file) {
    const CodeFile::Notes& notes = file.notes();
    if (!notes.lacks_debug_info || notes.unread_debug_file.empty()) return;
    plan_.notices.push_back(fmt::format(
        "{}: debug info was not read: {}. Calls that were inlined may be missed, and frames "
        "may lack their lines. Mend or remove that file.",
        spec.label(), notes.unread_debug_file));
  }

  Task<> BeginReview(const pb::Spec& spec, const CodeFile& file) {
    const ReviewedTargets targets = TargetsToReview(plan_.instrumentation.targets);
    std::unique_ptr<SiteReview> review = co_await SiteReview::Begin(
        file, spec.label(), targets, services_.rights, services_.workers);
    reviews_.emplace(file.id(), std::move(review));
  }

  // `bodies` has one for each site that needs it, in the order of the sites.
  Task<Result<>> AddProbes(const pb::Spec& spec, const File& file, const sym::Sites& sites,
                           std::vector<sym::Body>& bodies) {
    LeftOut left_out;
    size_t next_body = 0;
    for (const sym::Site& site : sites.sites()) {
      if ((plan_.probes.size() + 1) % kProbesBetweenYields == 0) co_await Yield();
      sym::Body* body = nullptr;
      if (NeedsBody(spec, site)) {
        body = &bodies[next_body];
        ++next_body;
      }
      const bool is_admitted = Admit(spec, *file, site, body, left_out);
      if (!is_admitted) continue;
      if (role_ == Role::kUnder) {
        PMUD_CO_TRY(AddToUnder(file, site, body));
      } else if (role_ == Role::kUntil && !PairsByKey(request_)) {
        ends_.push_back({file, site});
      } else {
        PMUD_CO_TRY(AddProbe(spec, file, site, body));
      }
    }

    const bool is_all_left_out = left_out.count() == static_cast<size_t>(sites.sites_size());
    if (left_out.last_reason && is_all_left_out) co_return *left_out.last_reason;
    NoteLeftOut(spec, left_out.without_returns, "whose returns cannot be caught");
    NoteLeftOut(spec, left_out.not_admitted, "that cannot be probed as the target runs them");
    co_return Ok{};
  }

  // Returns whether the site can be probed. If it cannot, it is added to `left_out`.
  bool Admit(const pb::Spec& spec, const CodeFile& file, const sym::Site& site,
             const sym::Body* body, LeftOut& left_out) {
    const sym::Body* probed_body = EndsAtReturn(spec) ? body : nullptr;
    if (probed_body != nullptr && !probed_body->refusal().empty()) {
      left_out.without_returns.push_back(site.function());
      std::string_view fix = site.is_go() ? "Leave out -r" : "Leave out -r, or use --uretprobe";
      if (role_ == Role::kUnder) fix = "Name another function";
      left_out.last_reason = Fail("cannot catch the returns of {}:{}: {}. {}.", spec.label(),
                                  site.function(), probed_body->refusal(), fix);
      return false;
    }
    const Result<> reviewed = reviews_.at(file.id())->Admit(site, probed_body);
    if (!reviewed.ok()) {
      left_out.not_admitted.push_back(site.function());
      left_out.last_reason =
          Fail("cannot probe {}:{}: {}", spec.label(), site.function(), reviewed.error().message);
      return false;
    }
    return true;
  }

  void NoteLeftOut(const pb::Spec& spec, const std::vector<std::string>& functions,
                   std::string_view which) {
    if (functions.empty()) return;
    plan_.notices.push_back(fmt::format("{}: left out {} {}: {}. Name one to see why.",
                                        spec.label(), Counted(functions.size(), "function"), which,
                                        Several(functions)));
  }

  // The aliases of one function become one probe, so that a call counts once. Other things that
  // share an instruction, such as an inlined copy and a line, stay apart.
  ProbeKey KeyFor(const CodeFile& file, const sym::Site& site) const {
    const bool is_whole_function =
        site.kind() == sym::Site::KIND_FUNCTION && (site.where().empty() || request_.returns());
    // Where a function's probe sits depends on the values that its SPEC asks for.
    const uint64_t offset = site.offset() - site.moved_by();
    if (is_whole_function) return {file.id(), offset, ""};
    return {file.id(), offset, site.function() + ' ' + site.where()};
  }

  Result<> AddProbe(const pb::Spec& spec, const File& file, const sym::Site& site,
                    sym::Body* body) {
    const bool is_new = probe_keys_.insert(KeyFor(*file, site)).second;
    if (!is_new) return Ok{};
    if (plan_.probes.size() == kMaxProbes) {
      return Fail(
          "the SPECs match more than the limit of {} functions and inlined copies. Narrow them.",
          WithCommas(kMaxProbes));
    }
    const uint32_t number = plan_.probes.size();
    const bool is_inside = site.kind() != sym::Site::KIND_FUNCTION;
    plan_.probes.push_back({file, is_inside, site.view(), spec.names_address()});
    plan_.instrumentation.sites.push_back(EntrySiteFor(file, site));
    if (site.is_go()) plan_.instrumentation.settings.has_goroutines = true;
    const pb::Probe& probe = AddToHeader(spec, *file, site);

    if (explains_) plan_.explanations.push_back(ExplainProbe(probe, spec, site, body));
    if (EndsAtReturn(spec)) call_ends_.Remember(number, file, site, body);
    // An explanation has the remarks already.
    if (!explains_) {
      for (const std::string& remark : site.remarks())
        probes_by_remark_[remark].insert(plan_.ProbeName(number));
    }
    return values_.Add(spec, site, Key());
  }

  Result<> AddToUnder(const File& file, const sym::Site& site, sym::Body* body) {
    if (body == nullptr) return Fail("{} is no function", site.function());
    if (under_.size() == kMaxProbes)
      return Fail("it matches more than the limit of {} functions.", WithCommas(kMaxProbes));
    under_.push_back({file, site, std::move(*body)});
    return Ok{};
  }

  Result<> AddPairs() {
    if (ends_.empty() && first_end_ == plan_.probes.size())
      return Fail("the SPEC of --until matches nothing");
    if (PairsByKey(request_)) return PairByKey(request_, *first_end_, plan_);
    PMUD_ASSIGN(const std::vector<ProbeSite> ends, PairInThread(ends_, plan_));
    call_ends_.RememberEndsOfPairs(ends);
    return Ok{};
  }

  const pb::Probe& AddToHeader(const pb::Spec& spec, CodeFile& file, const sym::Site& site) {
    const bool is_new_file = files_in_header_.insert(file.id()).second;
    if (is_new_file) {
      pb::Module& module = *plan_.header.add_modules();
      module.set_path(file.path());
      module.set_build_id(file.notes().build_id);
    }
    pb::Probe& probe = *plan_.header.add_probes();
    probe.set_file(spec.label());
    probe.set_function(site.function());
    probe.set_path(file.path());
    probe.set_where(site.where());
    if (role_ == Role::kProbe && request_.has_until())
      probe.set_until(request_.until().label() + ':' + request_.until().where());
    if (!site.ends().empty()) probe.set_until(spec.label() + ':' + site.ends(0).function());
    *probe.mutable_fields() = site.fields();
    return probe;
  }

  const pb::TraceRequest& request_;
  const bool explains_;
  Services& services_;
  TracePlan& plan_;
  ValuePlan values_;
  CallEnds call_ends_;
  LoadedFiles loaded_files_;
  std::unique_ptr<ExitPlanner> exits_;
  std::map<uint64_t, std::unique_ptr<SiteReview>> reviews_;  // By file id.

  // These keep things from being added to the plan twice.
  std::set<ProbeKey> probe_keys_;
  std::set<uint64_t> files_in_header_;
  std::set<std::string> symbolizer_notices_;
  std::map<std::string, std::set<std::string>> probes_by_remark_;
  std::optional<Error> first_refusal_;

  Role role_ = Role::kProbe;
  std::vector<FoundSite> under_;
  // The sites of --until. With a key they are probes instead, from the number first_end_ on.
  std::vector<FoundSite> ends_;
  std::optional<uint32_t> first_end_;
};

// For the SPECs of --until and --under. An error begins with the name of the option.
Task<Result<>> AddSpecOfOption(const char* option, const pb::Spec& spec, PassedFiles& passed,
                               ProbePlanner& planner) {
  if (spec.files().empty()) co_return Fail("the SPEC of {} has no file", option);
  for (const pb::File& named : spec.files()) {
    PMUD_CO_ASSIGN(const File file, passed.File(named));
    Result<> added = co_await planner.AddSpec(spec, file);
    PMUD_CO_TRY(std::move(added).Context(option));
  }
  co_return Ok{};
}

}  // namespace

Task<Result<>> PlanProbes(const pb::TraceRequest& request, Purpose purpose, PassedFiles& passed,
                          Services& services, TracePlan& plan) {
  ProbePlanner planner(request, purpose, services, plan);
  for (const pb::Spec& spec : request.specs()) {
    if (static_cast<size_t>(spec.captures_size()) >= kMaxFields) {
      co_return Fail("{} captures are over the limit of {}. Ask for fewer.", spec.captures_size(),
                     kMaxFields - 1);
    }
  }
  PMUD_CO_ASSIGN(const std::vector<SpecInFile> specs,
                 co_await FindFilesOfSpecs(request, passed, services.symbolizer));
  for (const SpecInFile& one : specs)
    PMUD_CO_TRY(co_await planner.AddSpecUnlessRefused(*one.spec, one.file));
  if (request.has_until()) {
    planner.BeginRole(Role::kUntil);
    PMUD_CO_TRY(co_await AddSpecOfOption("--until", request.until(), passed, planner));
  }
  planner.BeginRole(Role::kUnder);
  for (const pb::Spec& spec : request.under())
    PMUD_CO_TRY(co_await AddSpecOfOption("--under", spec, passed, planner));
  co_return co_await planner.Finish();
}

}  // namespace pmud
