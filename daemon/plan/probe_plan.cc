#include "daemon/plan/probe_plan.h"

#include <algorithm>
#include <set>

#include "common/limits.h"
#include "common/text.h"
#include "daemon/plan/review/shadow_stacks.h"
#include "daemon/plan/review/site_review.h"
#include "daemon/plan/value_plan.h"
#include "daemon/symbols/spec_question.h"

namespace pmud {
namespace {

using File = std::shared_ptr<CodeFile>;

// Other sessions get their turn on the thread this often.
constexpr size_t kProbesBetweenYields = 1024;

ProbeSite SiteFor(const File& file, const sym::Site& site) {
  return {file->fd(),
          site.offset(),
          site.semaphore(),
          {.weight = PMUD_TRAP + (site.is_stepped() ? PMUD_STEP : 0)}};
}

std::string HowItReturns(const sym::Body& body) {
  if (!body.refusal().empty())
    return fmt::format("cannot be caught at its exits: {}", body.refusal());
  size_t returns = 0;
  size_t fixed = 0;
  size_t indirect = 0;
  for (const sym::Exit& exit : body.exits()) {
    if (exit.kind() == sym::Exit::KIND_RETURN) ++returns;
    if (exit.kind() == sym::Exit::KIND_JUMP)
      ++(exit.has_target() || !exit.import().empty() ? fixed : indirect);
  }
  if (returns + fixed + indirect == 0) return "none: it has no exit";
  std::string text = fmt::format("probes on its own exits: {}", Counted(returns, "return"));
  if (fixed > 0) text += fmt::format(", {} followed from the start", Counted(fixed, "tail jump"));
  if (indirect > 0)
    text += fmt::format(", {} followed from the first call that takes it",
                        Counted(indirect, "indirect jump"));
  return text;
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
        loaded_(services.symbolizer, plan.expected_files),
        exits_(std::make_unique<ExitPlanner>(services.symbolizer, plan.expected_files,
                                             request.max_rate() > 0)) {}

  Task<Result<>> AddSpec(const pb::Spec& spec, File file) {
    file = exits_->Keep(file);
    const SpecQuestion question{
        SpecQuestion::Kind::kResolve, spec, WantedBy(spec),
        plan_.instrumentation.targets.empty() ? 0 : plan_.instrumentation.targets[0].pid};
    PMUD_CO_ASSIGN(const sym::Sites sites,
                   co_await AskAboutSpec(question, *file, services_.symbolizer));
    if (!sites.import().empty()) co_return co_await NameTheDefiner(spec, sites.import());
    // SPECs of one file share its notices.
    for (const std::string& notice : sites.notices()) {
      if (said_.insert(notice).second) plan_.notices.push_back(notice);
    }
    std::vector<uint64_t> starts;
    for (const sym::Site& site : sites.sites()) {
      if (NeedsBody(spec, site)) starts.push_back(site.offset() - site.moved_by());
    }
    PMUD_CO_ASSIGN(std::vector<sym::Body> bodies, co_await exits_->FindBodies(*file, starts));

    if (!reviews_.contains(file->id())) {
      if (file->notes().lacks_debug_info && !file->notes().unread_debug_file.empty()) {
        plan_.notices.push_back(fmt::format(
            "{}: debug info was not read: {}. Calls that were inlined may be missed, and frames "
            "may lack their lines. Mend or remove that file.",
            spec.label(), file->notes().unread_debug_file));
      }
      ReviewedTargets targets;
      for (const TargetProcess& target : plan_.instrumentation.targets) {
        targets.all.push_back(target.pid);
        if (!target.from_exec) targets.running.push_back(target.pid);
      }
      std::unique_ptr<SiteReview> review = co_await SiteReview::Begin(
          *file, spec.label(), targets, services_.rights, services_.workers);
      reviews_.emplace(file->id(), std::move(review));
    }
    co_return co_await AddProbes(spec, file, sites, bodies);
  }

  Task<Result<>> Finish() {
    if (plan_.probes.empty()) co_return Fail("the SPECs match nothing");
    PMUD_CO_TRY(values_.Finish(request_));
    for (auto& file_and_review : reviews_) {
      const std::vector<std::string> notices = co_await file_and_review.second->Notices(loaded_);
      plan_.notices.insert(plan_.notices.end(), notices.begin(), notices.end());
    }
    if (!request_.returns()) co_return Ok{};
    ExitPlanner::Plan planned{std::move(plan_.instrumentation.sites)};
    co_await exits_->PlanProbed(probed_, values_.may_fault_at_end(), planned);
    for (ProbeSite& site : other_exits_) {
      site.may_fault = values_.may_fault_at_end();
      planned.sites.push_back(site);
    }
    if (planned.sites.size() > kMaxSites)
      co_return Fail("the functions have more than the limit of {} exits. Probe fewer.",
                     WithCommas(kMaxSites));
    if (!planned.followed.empty()) {
      plan_.notices.push_back(
          fmt::format("calls may end in {}, by tail jumps. Their exits are probed too, which slows "
                      "all of their calls.",
                      Several(planned.followed)));
    }
    if (!planned.unknown_imports.empty()) {
      plan_.notices.push_back(
          fmt::format("calls may jump to {}, which no library that pmud knows of defines. They end "
                      "as tail-call until it has seen where that is.",
                      Several(planned.unknown_imports)));
    }
    plan_.instrumentation.sites = std::move(planned.sites);
    plan_.instrumentation.jump_targets = std::move(planned.targets);
    plan_.exits = std::move(exits_);
    co_return Ok{};
  }

 private:
  bool NeedsBody(const pb::Spec& spec, const sym::Site& site) const {
    return site.kind() == sym::Site::KIND_FUNCTION && (explains_ || request_.returns()) &&
           !spec.uretprobe();
  }

  Task<Error> NameTheDefiner(const pb::Spec& spec, std::string symbol) {
    std::set<std::string> symbols;
    symbols.insert(symbol);
    LoadedFiles::Definers definers = co_await loaded_.FindDefiners(symbols);
    const std::string fault =
        fmt::format("{} calls \"{}\" but does not define it.", spec.label(), spec.where());
    if (definers.empty())
      co_return Fail("{} Probe the library that does, which is among those that ldd lists.", fault);
    const std::string& path = definers[symbol].front()->path();
    // Without a target, the short name would mean the installed library.
    const std::string_view name = BaseName(path);
    const std::string_view file =
        plan_.instrumentation.targets.empty() ? path : name.substr(0, name.find(".so"));
    co_return Fail("{} Probe the library that does: {}:{}", fault, file, spec.where());
  }

  // `bodies` has one for each site that needs it.
  Task<Result<>> AddProbes(const pb::Spec& spec, const File& file, const sym::Sites& sites,
                           std::vector<sym::Body>& bodies) {
    std::vector<std::string> without_returns;
    std::vector<std::string> not_admitted;
    std::optional<Error> refusal;
    auto next_body = bodies.begin();
    for (const sym::Site& site : sites.sites()) {
      if ((plan_.probes.size() + 1) % kProbesBetweenYields == 0) co_await Yield();
      sym::Body* body = NeedsBody(spec, site) ? &*next_body++ : nullptr;
      const sym::Body* probed_body = request_.returns() ? body : nullptr;
      if (probed_body != nullptr && !body->refusal().empty()) {
        without_returns.push_back(site.function());
        refusal =
            Fail("cannot catch the returns of {}:{}: {}. Leave out -r{}.", spec.label(),
                 site.function(), body->refusal(), site.is_go() ? "" : ", or use --uretprobe");
      } else if (Result<> admitted = reviews_.at(file->id())->Admit(site, probed_body);
                 !admitted.ok()) {
        not_admitted.push_back(site.function());
        refusal =
            Fail("cannot probe {}:{}: {}", spec.label(), site.function(), admitted.error().message);
      } else {
        PMUD_CO_TRY(AddProbe(spec, file, site, body));
      }
    }
    const auto left_out = std::ssize(without_returns) + std::ssize(not_admitted);
    if (refusal && left_out == sites.sites_size()) co_return *refusal;

    const auto note = [&](const std::vector<std::string>& names, std::string_view which) {
      if (names.empty()) return;
      plan_.notices.push_back(fmt::format("{}: left out {} {}: {}. Name one to see why.",
                                          spec.label(), Counted(names.size(), "function"), which,
                                          Several(names)));
    };
    note(without_returns, "whose returns cannot be caught");
    note(not_admitted, "that cannot be probed as the target runs them");
    co_return Ok{};
  }

  sym::Wanted WantedBy(const pb::Spec& spec) const {
    sym::Wanted wanted;
    *wanted.mutable_captures() = spec.captures();
    wanted.set_all_args(spec.all_args());
    wanted.set_filter(spec.filter());
    wanted.set_returns(request_.returns());
    wanted.set_uretprobe(request_.returns() && spec.uretprobe());
    wanted.set_until(spec.until());
    wanted.set_only_counts(request_.has_count_by() && plan_.grouping.slowest() == 0);
    *wanted.mutable_counted_fields() = plan_.grouping.values();
    wanted.add_counted_fields(plan_.grouping.sum());
    wanted.set_spares_calls(MachineHasShadowStacks());
    wanted.set_explains(explains_);
    wanted.set_is_optional(spec.is_optional());
    return wanted;
  }

  Result<> AddProbe(const pb::Spec& spec, const File& file, const sym::Site& site,
                    sym::Body* body) {
    const bool is_function = site.kind() == sym::Site::KIND_FUNCTION;
    // Names of one function are one probe, so that a call counts once.
    const std::string name = is_function && (site.where().empty() || request_.returns())
                                 ? ""
                                 : site.function() + ' ' + site.where();
    if (!taken_.emplace(file->id(), site.offset(), name).second) return Ok{};
    if (plan_.probes.size() == kMaxProbes) {
      return Fail(
          "the SPECs match more than the limit of {} functions and inlined copies. Narrow them.",
          WithCommas(kMaxProbes));
    }
    const uint32_t number = plan_.probes.size();
    plan_.probes.push_back({file, !is_function, site.view()});
    pmud_site& action = plan_.instrumentation.sites.emplace_back(SiteFor(file, site)).action;
    action.is_entry = 1;
    action.moved_by = site.moved_by();
    action.stack_growth = site.stack_growth();
    action.is_go = static_cast<uint8_t>(site.is_go());
    plan_.instrumentation.settings.has_goroutines |= action.is_go;

    pb::Probe& probe = *plan_.header.add_probes();
    probe.set_file(spec.label());
    probe.set_function(site.function());
    probe.set_path(file->path());
    probe.set_where(site.where());
    if (described_.insert(file->id()).second) {
      pb::Module& module = *plan_.header.add_modules();
      module.set_path(file->path());
      module.set_build_id(file->notes().build_id);
    }
    *probe.mutable_fields() = site.fields();
    if (explains_) Explain(spec, site, body);
    if (request_.returns() && body != nullptr) {
      probed_.push_back({number, file, std::move(*body)});
    } else if (request_.returns()) {
      AddOtherExits(file, site, number, action);
    }
    for (const std::string& remark : site.remarks()) {
      if (!explains_)
        plan_.notices.push_back(fmt::format("{}: {}.", plan_.ProbeName(number), remark));
    }
    return values_.Add(spec, site);
  }

  void AddOtherExits(const File& file, const sym::Site& site, uint32_t probe, pmud_site& action) {
    if (site.kind() == sym::Site::KIND_FUNCTION) {
      action.has_uretprobe = 1;
      other_exits_.push_back({.file = file->fd(),
                              .offset = site.offset(),
                              .action = {.weight = PMUD_TRAP, .exit = PMUD_EXIT_URETPROBE},
                              .owner = probe});
    }
    if (site.ends().empty()) return;
    // A marker may stand in many places.
    const auto [pair, is_new] =
        pairs_.try_emplace({file->id(), site.ends(0).offset()}, pairs_.size() + 1);
    action.marker_pair = pair->second;
    if (!is_new) return;
    plan_.notices.push_back(
        fmt::format("{} is paired with {}.", plan_.ProbeName(probe), site.ends(0).function()));
    for (const sym::Site& end : site.ends()) {
      pmud_site& end_action = other_exits_.emplace_back(SiteFor(file, end)).action;
      end_action.exit = PMUD_EXIT_MARKER;
      end_action.marker_pair = action.marker_pair;
    }
  }

  void Explain(const pb::Spec& spec, const sym::Site& site, const sym::Body* body) {
    pb::ExplainedProbe& out = plan_.explanations.emplace_back();
    *out.mutable_probe() = *plan_.header.probes().rbegin();
    out.set_offset(site.offset());
    out.set_address(site.address());
    out.set_instruction(site.instruction());
    out.set_is_stepped(site.is_stepped());
    *out.mutable_remarks() = site.remarks();
    if (body != nullptr) {
      out.set_returns(HowItReturns(*body));
    } else if (site.kind() == sym::Site::KIND_MARKER) {
      out.set_returns(site.ends().empty()
                          ? "by another marker, which -r finds by its name or --until gives"
                          : "at " + site.ends(0).function());
    } else {
      out.set_returns(site.kind() == sym::Site::KIND_FUNCTION && spec.uretprobe()
                          ? "by a uretprobe, which replaces the return address"
                          : "none: it is not a function's entry");
    }
  }

  const pb::TraceRequest& request_;
  const bool explains_;
  Services& services_;
  TracePlan& plan_;
  ValuePlan values_;
  LoadedFiles loaded_;
  std::set<std::string> said_;
  std::map<uint64_t, std::unique_ptr<SiteReview>> reviews_;  // by the file's id
  std::unique_ptr<ExitPlanner> exits_;
  std::set<std::tuple<uint64_t, uint64_t, std::string>>
      taken_;                     // a file's id, an offset and a name
  std::set<uint64_t> described_;  // files that the header has
  std::vector<ExitPlanner::Probed> probed_;
  std::vector<ProbeSite> other_exits_;
  std::map<std::pair<uint64_t, uint64_t>, uint32_t> pairs_;  // by the first of their ends
};

}  // namespace

Task<Result<>> PlanProbes(const pb::TraceRequest& request, Purpose purpose, PassedFiles& passed,
                          Services& services, TracePlan& plan) {
  ProbePlanner planner(request, purpose, services, plan);
  for (const pb::Spec& spec : request.specs()) {
    if (spec.files().empty()) co_return Fail("the SPEC for {} has no file", spec.label());
    if (static_cast<size_t>(spec.captures_size()) >= kMaxFields) {
      co_return Fail("{} captures are over the limit of {}. Ask for fewer.", spec.captures_size(),
                     kMaxFields - 1);
    }
    for (const pb::File& named : spec.files()) {
      PMUD_CO_ASSIGN(const File file, passed.File(named));
      PMUD_CO_TRY(co_await planner.AddSpec(spec, file));
    }
  }
  co_return co_await planner.Finish();
}

}  // namespace pmud
