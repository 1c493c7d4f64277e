#include "daemon/session/sample_stream.h"

#include <algorithm>
#include <utility>

#include "abi/hash.h"
#include "common/clock.h"
#include "common/limits.h"

namespace pmud {
namespace {

// With the 50 ms between drains, this keeps a sample's wait under 100 ms.
constexpr uint64_t kMaxGatherNs = 25 * kNsPerMs;

// The copies of a function are probes with one name.
size_t CountFunctions(const TracePlan& plan, const std::set<uint32_t>& probes) {
  std::set<std::string> names;
  for (const uint32_t probe : probes) names.insert(plan.ProbeName(probe));
  return names.size();
}

std::optional<pb::Header> HeaderOfPairs(const TracePlan& plan) {
  if (!plan.keyed) return std::nullopt;
  pb::Header header = plan.header;
  const auto first_end = static_cast<int>(plan.keyed->first_end);
  header.mutable_probes()->DeleteSubrange(first_end, header.probes_size() - first_end);
  return header;
}

}  // namespace

SampleStream::SampleStream(const TracePlan& plan, const EngineList& engines, Unwinder* unwinder,
                           CallExplainer* explainer, Services& services, AsyncChannel& client)
    : plan_(plan),
      unwinder_(unwinder),
      explainer_(explainer),
      symbolizer_(services.symbolizer),
      workers_(services.workers),
      client_(client),
      header_of_pairs_(HeaderOfPairs(plan)),
      encoder_(header_of_pairs_ ? *header_of_pairs_ : plan.header,
               unwinder != nullptr ? unwinder->frames() : no_frames_),
      containers_(plan.containers),
      batch_(plan, unwinder != nullptr ? unwinder->frames() : no_frames_, containers_),
      notices_(plan.notices) {
  if (plan.keyed) pairs_.emplace(plan, KeyedPairs::Limits());
  for (Engine* engine : engines.attached()) AddEngine(*engine, engines.ProbesOf(*engine));
  if (plan.header.reports_progress()) progress_.emplace(plan, *unwinder, symbolizer_);
}

void SampleStream::AddEngine(Engine& engine, const std::set<uint32_t>& probes) {
  Source& source = sources_.emplace_back(Source{.engine = &engine});
  if (plan_.header.engine() == pb::ENGINE_PATCH) source.functions = CountFunctions(plan_, probes);
}

EventSink::Next SampleStream::OnHit(const Hit& hit) {
  if (hit.stack.frames.empty() || hit.stack.copy != nullptr || !has_python()) return TakeHit(hit);
  Hit whole = hit;
  whole.stack = WithPython(hit.stack);
  return TakeHit(whole);
}

// The result's frames are valid until the next call.
HitStack SampleStream::WithPython(HitStack stack) {
  const PythonFrames::Merged merged = unwinder_->python().Merge(stack.frames, stack.python_id, {});
  stack.frames = merged.frames;
  if (merged.is_cut) stack.end = PMUD_STACK_MAX_STACK;
  return stack;
}

void SampleStream::AddPython(uint64_t python_id, WalkedStack& stack) {
  const std::vector<uint64_t> starts = std::exchange(stack.starts, {});
  if (starts.empty() || !has_python()) return;
  const PythonFrames::Merged merged = unwinder_->python().Merge(stack.frames, python_id, starts);
  stack.frames.assign(merged.frames.begin(), merged.frames.end());
  if (merged.is_cut) stack.end = pb::STACK_END_MAX_STACK;
}

void SampleStream::OnPythonPiece(const pmud_python_piece& piece) {
  if (has_python()) unwinder_->python().AddPiece(piece);
}

void SampleStream::OnPythonFrames(uint64_t stack_id, uint64_t python_id) {
  WalkedStack* stack = draining_->stacks.Find(stack_id);
  if (stack != nullptr) AddPython(python_id, *stack);
}

SampleStream::PendingWalk SampleStream::WalkFor(const HitHeader& header, const HitStack& stack) {
  return {.copy = stack.copy,
          .pid = static_cast<pid_t>(header.pid),
          .time_ns = header.time_ns,
          .python_id = stack.python_id,
          .python_comes_later = stack.python_comes_later};
}

EventSink::Next SampleStream::TakeHit(const Hit& hit) {
  if (pairs_) return HoldForPairing(hit);
  if (reached_sample_limit()) {
    ++hits_past_limit_;
    // A pause now and then gives the other sessions their turn.
    return hits_past_limit_ % kMaxSamplesPerPacket == 0 ? Next::kPause : Next::kKeepReading;
  }
  ++single_hits_;
  if (progress_) progress_->OnHit(hit);
  const HitStack& stack = hit.stack;
  if (stack.copy != nullptr) {
    batch_.AddHit(hit);
    // A walk may have to wait for the symbolizer, which cannot be done inside Drain.
    pending_walk_ = WalkFor(hit.header, stack);
    return Next::kPause;
  }
  if (explainer_ != nullptr) pending_call_ = CallThatNeedsExplaining(hit);
  if (pending_call_) {
    batch_.AddHit(hit);
    batch_.EndStack(AppendFrames(hit, batch_.frames()));
    return Next::kPause;
  }
  if (!batch_.may_encode_at_once(hit)) {
    batch_.AddHit(hit);
    batch_.EndStack(AppendFrames(hit, batch_.frames()));
    return batch_.has_room() ? Next::kKeepReading : Next::kPause;
  }
  const bool has_lasting_stack_id = stack.is_only_id() && NamedStacks::IsLasting(stack.id);
  const bool has_no_stack = progress_ && hit.call_end != nullptr && stack.id == 0;
  StackName stack_name;
  if (has_lasting_stack_id || has_no_stack) stack_name = encoder_.FindStack(NameOfStack(hit));
  pb::StackEnd end = pb::STACK_END_UNKNOWN;
  if (unwinder_ != nullptr && stack_name.id == 0) {
    end = AppendFrames(hit, batch_.frames());
    // The definition of a stack can be lost, and be sent again later.
    if (batch_.frames().empty() && !has_no_stack) stack_name = {};
  }
  batch_.EncodeAtOnce(hit, end, stack_name, encoder_);
  return encoder_.full() ? Next::kPause : Next::kKeepReading;
}

// The hit that fills a packet or reaches the limit is left to OnHit, which can ask for a pause.
size_t SampleStream::room_for_plain_hits(uint32_t cgroup) const {
  if (!containers_.Knows(cgroup)) return 0;
  if (!batch_.empty() || reached_sample_limit() || pairs_ || explainer_ != nullptr) return 0;
  size_t room = encoder_.room_for_samples();
  if (plan_.max_samples > 0) room = std::min<uint64_t>(room, plan_.max_samples - single_hits_);
  return room > 0 ? room - 1 : 0;
}

void SampleStream::OnPlainHits(PlainSamples hits, uint32_t cgroup) {
  hits.container = containers_.Of(cgroup);
  single_hits_ += hits.samples.size();
  encoder_.AddAll(hits);
}

// Each engine has its own ids, and each probe may show a stack's first frame in its own way.
uint64_t SampleStream::NameOfStack(const Hit& hit) const {
  const uint64_t owner = pmud_mix(reinterpret_cast<uintptr_t>(draining_), hit.header.probe);
  return pmud_mix(owner, hit.stack.id);
}

// Appends the frames of a stack that needs no walk, and returns why it ends.
pb::StackEnd SampleStream::AppendFrames(const Hit& hit, std::vector<uint32_t>& frames) {
  const HitStack& stack = hit.stack;
  const bool refers_to_stack = hit.call_end != nullptr || stack.is_only_id();
  if (refers_to_stack) return draining_->stacks.Use(stack.id, frames);
  if (stack.id != 0) RememberStack(stack);
  frames.insert(frames.end(), stack.frames.begin(), stack.frames.end());
  return static_cast<pb::StackEnd>(stack.end);
}

EventSink::Next SampleStream::OnStackDefinition(const HitHeader& header, const HitStack& stack) {
  if (reached_sample_limit()) return Next::kKeepReading;
  if (stack.copy != nullptr) {
    pending_walk_ = WalkFor(header, stack);
    pending_walk_->defines_id = stack.id;
    return Next::kPause;
  }
  if (stack.id != 0 && !draining_->stacks.Has(stack.id))
    RememberStack(has_python() ? WithPython(stack) : stack);
  return Next::kKeepReading;
}

void SampleStream::RememberStack(const HitStack& stack) {
  if (draining_->stacks.Has(stack.id)) return;
  draining_->stacks.Add(stack.id, {.frames = {stack.frames.begin(), stack.frames.end()},
                                   .end = static_cast<pb::StackEnd>(stack.end)});
}

Task<> SampleStream::WalkPendingCopy() {
  const PendingWalk walk = *pending_walk_;
  pending_walk_.reset();
  WalkedStack stack;
  stack.end =
      co_await unwinder_->Walk(walk.pid, walk.time_ns, *walk.copy, stack.frames, stack.starts);
  if (!walk.python_comes_later || !has_python()) AddPython(walk.python_id, stack);
  if (walk.defines_id) {
    draining_->stacks.Add(*walk.defines_id, std::move(stack));
  } else if (walk.held != nullptr) {
    walk.held->frames = std::move(stack.frames);
    walk.held->stack_end = stack.end;
  } else {
    batch_.frames().insert(batch_.frames().end(), stack.frames.begin(), stack.frames.end());
    batch_.EndStack(stack.end);
  }
  ++copied_stacks_;
}

EventSink::Next SampleStream::HoldForPairing(const Hit& hit) {
  HeldHit* held = pairs_->Add(hit);
  const HitStack& stack = hit.stack;
  // A stack that is not needed is walked too, or the engine would go on copying it.
  held = held != nullptr ? held : &unneeded_hit_;
  unneeded_hit_.frames.clear();
  if (stack.copy != nullptr) {
    pending_walk_ = WalkFor(hit.header, stack);
    pending_walk_->held = held;
    return Next::kPause;
  }
  if (unwinder_ != nullptr) held->stack_end = AppendFrames(hit, held->frames);
  // A pause now and then gives the other sessions their turn.
  return pairs_->hits_added() % kMaxSamplesPerPacket == 0 ? Next::kPause : Next::kKeepReading;
}

KeyedPairs::Deliver SampleStream::PairDeliverer() {
  return [this](const Hit& pair, const HeldHit& begin) {
    if (reached_sample_limit()) {
      ++hits_past_limit_;
      return;
    }
    ++single_hits_;
    batch_.AddHit(pair);
    batch_.frames().insert(batch_.frames().end(), begin.frames.begin(), begin.frames.end());
    batch_.EndStack(begin.stack_end);
  };
}

// The losses are read after the drain, so that none from before its hits is unknown.
Task<> SampleStream::PairDrainedHits() {
  const uint64_t drained_ns = drained_up_to_ns();
  uint64_t counted_ns = NowNs();
  uint64_t lost = 0;
  // An engine may be added while this waits.
  for (size_t i = 0; i < sources_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    Engine& engine = *sources_[i].engine;
    counted_ns = std::min(counted_ns, engine.gathered_up_to_ns());
    const Totals totals = co_await engine.Flush();
    lost += totals.lost();
  }
  pairs_->NoteLosses(lost, counted_ns, NowNs());
  pairs_->PairUpTo(drained_ns, PairDeliverer());
}

uint64_t SampleStream::drained_up_to_ns() const {
  uint64_t earliest_ns = UINT64_MAX;
  for (const Source& source : sources_)
    earliest_ns = std::min(earliest_ns, source.drained_up_to_ns);
  return earliest_ns;
}

bool SampleStream::DrainSource() {
  Engine& engine = *draining_->engine;
  const uint64_t gathered_ns = std::min(NowNs(), engine.gathered_up_to_ns());
  const bool is_drained = engine.Drain(*this);
  const uint64_t drained_ns = is_drained ? gathered_ns : engine.drained_up_to_ns();
  draining_->drained_up_to_ns = std::max(draining_->drained_up_to_ns, drained_ns);
  return is_drained;
}

std::optional<CallToExplain> SampleStream::CallThatNeedsExplaining(const Hit& hit) {
  if (hit.call_end == nullptr) return std::nullopt;
  const CallEnd& end = *hit.call_end;
  CallToExplain call{.tid = hit.header.tid,
                     .start_ns = hit.header.time_ns,
                     .end_ns = hit.header.time_ns + end.duration_ns,
                     .watched = end.watched};
  if (end.how != PMUD_ENDED_RETURN) {
    const bool has_age = end.duration_ns != 0 && end.how >= PMUD_ENDED_EXIT;
    if (!has_age) return std::nullopt;
    // It is the daemon that has reported this call, so its thread has had no say.
    const bool is_go = plan_.instrumentation.sites[hit.header.probe].action.is_go != 0;
    call.is_in_progress = true;
    call.watched = is_go ? PMUD_WATCHED_ON_ONE_OF_ITS_THREADS : PMUD_WATCHED_WHOLLY;
  }
  // A target can write any duration into its records.
  call.end_ns = std::max(call.end_ns, call.start_ns);
  return explainer_->HasSomethingToSay(call) ? std::optional(call) : std::nullopt;
}

Task<> SampleStream::ExplainPendingCall() {
  const CallToExplain call = *pending_call_;
  pending_call_.reset();
  WhyToEncode why = co_await explainer_->Explain(call);
  batch_.SetWhy(std::move(why));
}

// Returns whether all the engines are drained. It begins where it left off the last time, so that a
// busy engine cannot starve the others.
Task<bool> SampleStream::Gather() {
  const uint64_t deadline_ns = NowNs() + kMaxGatherNs;
  for (size_t drained = 0; drained < sources_.size(); ++drained) {
    draining_ = &sources_[next_source_];
    next_source_ = (next_source_ + 1) % sources_.size();
    while (!DrainSource()) {
      if (pending_walk_) co_await WalkPendingCopy();
      if (pending_call_) co_await ExplainPendingCall();
      const bool has_room = batch_.has_room() && !encoder_.full();
      if (!has_room || reached_sample_limit() || NowNs() > deadline_ns) co_return false;
    }
  }
  co_return true;
}

Task<Result<bool>> SampleStream::Advance() {
  uint64_t began_ns = NowNs();
  for (const Source& source : sources_)
    began_ns = std::min(began_ns, source.engine->gathered_up_to_ns());
  if (unwinder_ != nullptr) co_await unwinder_->LookForNewPythons();
  const bool is_drained = co_await Gather();
  if (explainer_ != nullptr) co_await explainer_->Tidy(is_drained ? began_ns : 0);
  if (is_drained && unwinder_ != nullptr) unwinder_->mappings().HitsReadUpTo(began_ns);
  if (pairs_) co_await PairDrainedHits();
  PMUD_CO_TRY(co_await SendGathered());
  co_return is_drained;
}

Task<Result<>> SampleStream::SendGathered() {
  // This comes first, because a container may be gone soon.
  std::optional<std::string> unnamed = co_await containers_.NameWanted(workers_);
  if (unnamed) AddNotice(*std::move(unnamed));
  if (unwinder_ != nullptr) {
    if (unwinder_->frames().has_unnamed()) {
      co_await unwinder_->python().NameNewFrames(symbolizer_);
      co_await unwinder_->frames().NameNewFrames(symbolizer_);
    }
    for (std::string& notice : unwinder_->python_files().TakeNotices())
      AddNotice(std::move(notice));
    for (std::string& notice : unwinder_->TakeNotices()) AddNotice(std::move(notice));
  }
  for (std::string& notice : symbolizer_.TakeNotices()) AddNotice(std::move(notice));
  for (std::string& notice : notices_) encoder_.AddNotice(std::move(notice));
  notices_.clear();

  batch_.MoveTo(encoder_);
  while (!batch_.empty()) {
    PMUD_CO_TRY(co_await SendPacket());
    batch_.MoveTo(encoder_);
  }
  if (!encoder_.empty()) PMUD_CO_TRY(co_await SendPacket());
  co_return Ok{};
}

Task<Result<>> SampleStream::SendPacket() {
  PMUD_CO_TRY(encoder_.TakePacket(*reply_.mutable_frame()));
  co_return co_await client_.Send(reply_);
}

}  // namespace pmud
