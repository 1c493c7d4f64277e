#include "daemon/server/queries.h"

#include "common/limits.h"
#include "daemon/engine/engine_factory.h"
#include "daemon/plan/trace_plan.h"
#include "daemon/symbols/spec_question.h"

namespace pmud {
namespace {

// A long answer is split into replies of this size, and other tasks run between them.
constexpr int kEntriesPerReply = 1024;

// Removes the first string from a list in which each ends with a NUL, and returns it.
std::string_view TakeUpToNul(std::string_view& list) {
  const std::string_view first = list.substr(0, list.find('\0'));
  list.remove_prefix(std::min(first.size() + 1, list.size()));
  return first;
}

// Without any WHERE, the question only loads the file.
Result<sym::Question> QuestionToInspect(const pb::InspectRequest& request) {
  sym::Question question;
  if (request.wheres().empty()) {
    question.mutable_prepare();
    return question;
  }
  if (static_cast<size_t>(request.wheres_size()) > kMaxSearchedSpecs)
    return Fail("more than the limit of {} SPECs name no single file", kMaxSearchedSpecs);
  if (static_cast<size_t>(request.files_size()) > kMaxDescriptorsPerConnection)
    return Fail("a search has more than the limit of {} files", kMaxDescriptorsPerConnection);
  for (const std::string& where : request.wheres()) {
    if (where.size() > kMaxWhereBytes)
      return Fail("a SPEC is too long: the limit is {} bytes for WHERE", kMaxWhereBytes);
  }
  *question.mutable_search()->mutable_wheres() = request.wheres();
  question.mutable_search()->set_is_thorough(request.is_thorough());
  return question;
}

void AddFindings(const sym::Findings& findings, pb::InspectedFile& inspected) {
  for (const sym::Findings::Finding& found : findings.findings()) {
    pb::Finding& finding = *inspected.add_findings();
    if (found.is_found()) finding.set_kind(pb::Finding::KIND_PRIVATE);
    if (found.is_exported()) finding.set_kind(pb::Finding::KIND_EXPORTED);
    *finding.mutable_similar_names() = found.similar_names();
  }
}

}  // namespace

Task<Result<>> AnswerList(const pb::ListRequest& request, PassedFiles& passed, Services& services,
                          AsyncChannel& client) {
  const pb::Spec& spec = request.spec();
  if (spec.files().empty()) co_return Fail("the SPEC for {} has no file", spec.label());
  PMUD_CO_ASSIGN(const std::shared_ptr<CodeFile> file, passed.File(spec.files(0)));
  SpecQuestion question{SpecQuestion::Kind::kList, spec};
  question.wanted.set_explains(request.with_details());
  PMUD_CO_ASSIGN(const sym::Sites sites,
                 co_await AskAboutSpec(question, *file, services.symbolizer));
  pb::Reply reply;
  pb::FunctionList& list = *reply.mutable_functions();
  std::string_view names = sites.names();
  std::string_view details = sites.details();
  while (!names.empty()) {
    list.add_names()->assign(TakeUpToNul(names));
    if (request.with_details()) list.add_details()->assign(TakeUpToNul(details));
    if (list.names_size() < kEntriesPerReply) continue;
    list.set_more(true);
    PMUD_CO_TRY(co_await client.Send(reply));
    list.Clear();
    co_await Yield();
  }
  *list.mutable_notices() = sites.notices();
  co_return co_await client.Send(reply);
}

Task<Result<>> AnswerExplain(const pb::TraceRequest& request, PassedFiles& passed,
                             Services& services, AsyncChannel& client) {
  PMUD_CO_ASSIGN(TracePlan plan, co_await PlanTrace(request, Purpose::kExplain, passed, services));
  pb::Reply reply;
  pb::Explanation& explanation = *reply.mutable_explanation();
  *explanation.mutable_costs() = co_await services.daemon_state.engines->Explain(plan, services);
  for (pb::ExplainedProbe& probe : plan.explanations) {
    *explanation.add_probes() = std::move(probe);
    if (explanation.probes_size() < kEntriesPerReply) continue;
    explanation.set_more(true);
    PMUD_CO_TRY(co_await client.Send(reply));
    explanation.clear_probes();
    co_await Yield();
  }
  explanation.set_more(false);
  explanation.mutable_notices()->Add(plan.notices.begin(), plan.notices.end());
  co_return co_await client.Send(reply);
}

Task<Result<>> AnswerInspect(const pb::InspectRequest& request, PassedFiles& passed,
                             Services& services, AsyncChannel& client) {
  pb::Reply reply;
  pb::Inspection& inspection = *reply.mutable_inspection();
  PMUD_CO_ASSIGN(const sym::Question question, QuestionToInspect(request));
  for (const pb::File& named : request.files()) {
    PMUD_CO_ASSIGN(const std::shared_ptr<CodeFile> file, passed.File(named));
    // Asking anything loads the file, which fills in its notes. If something is wrong with the
    // file, the request that goes on to use it will report that.
    const Result<sym::Answer> answer = co_await services.symbolizer.Ask(*file, question);
    pb::InspectedFile& inspected = *inspection.add_files();
    if (answer.ok()) AddFindings(answer->findings(), inspected);
    inspected.set_wanted_build_id(file->notes().wanted_build_id);
    inspected.set_run_path(file->notes().run_path);
  }
  co_return co_await client.Send(reply);
}

Task<Result<>> AnswerEvents(AsyncChannel& client) {
  pb::Reply reply;
  for (const KnownEvent& known : ListEvents()) {
    pb::Event& event = *reply.mutable_events()->add_events();
    event.set_name(known.name);
    event.set_source(known.source);
    event.set_description(known.description);
  }
  co_return co_await client.Send(reply);
}

}  // namespace pmud
