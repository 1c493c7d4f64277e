#include "trace/decoder.h"

#include <algorithm>
#include <utility>

#include "trace/contents.h"

namespace pmud {
namespace {

// This is far above what the encoder defines between two resets.
constexpr size_t kMaxDefinedBytes = size_t{256} << 20;
// Roughly the memory that an entry of a table takes, apart from its content.
constexpr size_t kDecodedEntryBytes = 64;

template <typename Ids>
bool AllBelow(const Ids& ids, size_t end) {
  return std::all_of(ids.begin(), ids.end(), [end](uint32_t id) { return id < end; });
}

bool IsValidField(const pb::Field& field) {
  if (!HasValidParts(field)) return false;
  if (!field.is_array()) return true;
  return field.bytes() >= 1 && field.bytes() <= sizeof(uint64_t) && !field.is_list();
}

// Reads from a column that stores each number plus 1, and 0 for unknown. The column may be empty.
template <typename T>
std::optional<T> OptionalAt(const google::protobuf::RepeatedField<T>& column, int i) {
  if (column.empty() || column[i] == 0) return std::nullopt;
  return column[i] - 1;
}

Call CallAt(const pb::Samples& samples, int i) {
  return {.ending = samples.ending(i),
          .duration_ns = samples.duration_ns(i),
          .on_cpu_ns = OptionalAt(samples.on_cpu_ns_plus_one(), i),
          .traps = samples.traps(i),
          .steps = samples.steps(i),
          .hooks = samples.hooks().empty() ? 0 : samples.hooks(i),
          .age_ns = OptionalAt(samples.age_ns_plus_one(), i),
          .tail_caller = OptionalAt(samples.tail_caller_plus_one(), i),
          .goroutine = samples.goroutine().empty() ? 0 : samples.goroutine(i)};
}

Error Undefined() { return Fail("a packet uses an id that was never defined"); }

}  // namespace

Result<> TraceDecoder::Decode(std::string_view packet) {
  PMUD_TRY(Load(packet));
  while (const Sample* sample = Next()) sink_.OnSample(*sample);
  FinishPacket();
  return Ok{};
}

void TraceDecoder::SkipTo(uint32_t sequence) {
  sequence_ = sequence;
  is_after_gap_ = true;
  has_had_gap_ = true;
}

Result<> TraceDecoder::Load(std::string_view packet) {
  cursor_ = {};
  if (has_summary_) return Fail("there is more after the end of the trace");
  PMUD_TRY(reader_.Read(packet, batch_));
  if (SequenceOf(packet) != sequence_)
    return Fail("packet {} stands where packet {} should", SequenceOf(packet), sequence_);
  ++sequence_;

  if (has_had_gap_ && !has_header_) {
    if (!batch_.has_header_copy()) return Ok{};
    PMUD_TRY(TakeHeader(batch_.header_copy()));
  }
  if (batch_.has_header() == has_header_) return Fail("the header is missing or repeated");
  if (batch_.has_header()) PMUD_TRY(TakeHeader(batch_.header()));

  if (batch_.reset()) Reset();
  const bool was_after_gap = std::exchange(is_after_gap_, false);
  if (was_after_gap && batch_.has_definitions()) PMUD_TRY(BridgeGap());
  epoch_ = batch_.epoch();
  PMUD_TRY(Define(batch_.definitions()));
  PMUD_TRY(Check(batch_.samples()));
  if (has_fields_) PMUD_TRY(ReadValues(batch_.samples()));
  if (has_why_) PMUD_TRY(CheckWhys(batch_.samples()));
  sample_ = {};
  cursor_.end = batch_.samples().time_delta_ns_size();
  return Ok{};
}

void TraceDecoder::FinishPacket() {
  if (!has_header_) return;
  for (const std::string& notice : batch_.notices()) sink_.OnNotice(notice);
  if (batch_.has_progress()) PassOnProgress();
  if (!batch_.has_summary()) return;
  has_summary_ = true;
  pb::Summary summary = batch_.summary();
  uint64_t damaged = 0;
  if (has_had_gap_ && summary.samples() > delivered_) damaged = summary.samples() - delivered_;
  summary.set_damaged(damaged);
  summary.set_samples(summary.samples() - damaged);
  summary.set_lost(summary.lost() + damaged);
  sink_.OnSummary(summary);
}

// After damage, samples may be left out at any time, since their definitions may be lost.
void TraceDecoder::PassOnProgress() {
  pb::Progress& progress = *batch_.mutable_progress();
  if (has_had_gap_) {
    progress.set_has_gaps(true);
    progress.set_losses_until_ns(UINT64_MAX);
  }
  sink_.OnProgress(progress);
}

void TraceDecoder::Reset() {
  sink_.OnReset();
  tables_ = Tables();
}

bool TraceDecoder::Continues(const pb::Definitions& definitions) const {
  const auto continues = [](uint32_t first_id, const auto& list, const auto& table) {
    return first_id == table.size() || (first_id == 0 && list.empty());
  };
  return continues(definitions.first_string(), definitions.strings(), tables_.strings) &&
         continues(definitions.first_module(), definitions.modules(), tables_.modules) &&
         continues(definitions.first_frame(), definitions.frames(), tables_.frames) &&
         continues(definitions.first_stack(), definitions.stacks(), tables_.stacks) &&
         continues(definitions.first_thread(), definitions.threads(), tables_.threads);
}

Result<> TraceDecoder::BridgeGap() {
  const pb::Definitions& definitions = batch_.definitions();
  // If the gap held a reset, the old ids have new meanings. Recordings from before format 1.2 have
  // no epochs, so there any jump in the ids is taken for a reset.
  const bool has_epochs = batch_.epoch() != 0;
  const bool may_have_missed_reset =
      has_epochs ? batch_.epoch() != epoch_ : !Continues(definitions);
  if (may_have_missed_reset) Reset();
  const auto pad = [this](auto& table, uint32_t first_id) -> Result<> {
    if (first_id <= table.size()) return Ok{};
    PMUD_TRY(Reserve((first_id - table.size()) * 2 * kDecodedEntryBytes));
    while (table.size() < first_id) table.Add({}, /*is_entry_lost=*/true);
    return Ok{};
  };
  PMUD_TRY(pad(tables_.strings, definitions.first_string()));
  PMUD_TRY(pad(tables_.modules, definitions.first_module()));
  PMUD_TRY(pad(tables_.frames, definitions.first_frame()));
  PMUD_TRY(pad(tables_.stacks, definitions.first_stack()));
  return pad(tables_.threads, definitions.first_thread());
}

Result<> TraceDecoder::Reserve(size_t bytes) {
  tables_.bytes += bytes;
  if (tables_.bytes <= kMaxDefinedBytes) return Ok{};
  return Fail("the trace defines more than the limit of {} bytes", kMaxDefinedBytes);
}

Result<> TraceDecoder::TakeHeader(const pb::Header& header) {
  counter_count_ = header.counters_size();
  if (static_cast<size_t>(counter_count_) > kMaxCounters ||
      static_cast<size_t>(header.probes_size()) > kMaxProbes ||
      std::max(header.max_stack(), header.why().max_stack()) > kMaxStackFrames) {
    return Fail("the header is over this release's limit on counters, probes or stack depth");
  }
  for (const pb::Probe& probe : header.probes()) {
    if (static_cast<size_t>(probe.fields_size()) > kMaxFields ||
        !std::all_of(probe.fields().begin(), probe.fields().end(), IsValidField)) {
      return Fail("the header has too many fields, or one of an impossible size");
    }
    std::vector<bool>& is_blob = blob_fields_.emplace_back();
    for (const pb::Field& field : probe.fields()) is_blob.push_back(IsBlob(field));
    if (!probe.fields().empty()) has_fields_ = true;
  }
  has_returns_ = header.has_returns();
  has_why_ = has_returns_ && header.has_why();
  has_stacks_ = header.max_stack() > 0;
  has_header_ = true;
  sink_.OnHeader(header);
  return Ok{};
}

Result<> TraceDecoder::Define(const pb::Definitions& definitions) {
  if (!Continues(definitions)) return Fail("a packet's definitions are out of order");
  const size_t entries = definitions.strings().size() + definitions.modules().size() +
                         definitions.frames().size() + definitions.stacks().size() +
                         definitions.threads().size();
  if (entries == 0) return Ok{};
  size_t bytes = entries * kDecodedEntryBytes;
  for (const pb::Frame& frame : definitions.frames())
    bytes += sizeof(Location) * (1 + frame.locations_size());
  for (const pb::Stack& stack : definitions.stacks()) bytes += sizeof(void*) * stack.frames_size();
  PMUD_TRY(Reserve(bytes + definitions.ByteSizeLong()));

  for (const std::string& text : definitions.strings()) tables_.strings.Add(text);
  for (const pb::Module& module : definitions.modules()) tables_.modules.Add(module);
  for (const pb::Frame& frame : definitions.frames()) PMUD_TRY(DefineFrame(frame));
  for (const pb::Stack& stack : definitions.stacks()) PMUD_TRY(DefineStack(stack));
  for (const pb::Thread& thread : definitions.threads()) PMUD_TRY(DefineThread(thread));
  return Ok{};
}

Result<> TraceDecoder::DefineThread(const pb::Thread& thread) {
  constexpr size_t kMaxHosts = 4096;
  const std::string& host = *hosts_.insert(thread.host().substr(0, kMaxNameBytes)).first;
  if (hosts_.size() > kMaxHosts) return Fail("there are over {} hosts", kMaxHosts);
  tables_.threads.Add({.id = tables_.threads.size(),
                       .pid = thread.pid(),
                       .tid = thread.tid(),
                       .comm = thread.comm(),
                       .host = host,
                       .in = {thread.container(), thread.pod(), thread.pod_namespace()}});
  return Ok{};
}

Result<> TraceDecoder::DefineFrame(const pb::Frame& frame) {
  const Table<std::string>& strings = tables_.strings;
  if (frame.module() >= tables_.modules.size()) return Undefined();
  const pb::Module& module = tables_.modules.entries[frame.module()];
  bool is_lost = tables_.modules.is_lost[frame.module()];
  Frame out{.module = module.path(),
            .build_id = module.build_id(),
            .address = frame.address(),
            .is_file_offset = frame.is_file_offset(),
            .offset = frame.offset(),
            .knows_start = frame.knows_start(),
            .language = frame.language()};
  out.locations.reserve(frame.locations_size());
  for (const pb::Location& location : frame.locations()) {
    if (std::max(location.function(), location.file()) >= strings.size()) return Undefined();
    is_lost = is_lost || strings.is_lost[location.function()] || strings.is_lost[location.file()];
    out.locations.push_back(
        {strings.entries[location.function()], strings.entries[location.file()], location.line()});
  }
  if (out.locations.empty()) out.locations.emplace_back();
  tables_.frames.Add(std::move(out), is_lost);
  return Ok{};
}

Result<> TraceDecoder::DefineStack(const pb::Stack& stack) {
  if (static_cast<size_t>(stack.frames_size()) > kMaxStackFrames) {
    return Fail("a stack has more than the limit of {} frames", kMaxStackFrames);
  }
  Stack out{.id = tables_.stacks.size(), .end = stack.end()};
  bool is_lost = false;
  out.frames.reserve(stack.frames_size());
  for (const uint32_t id : stack.frames()) {
    if (id == 0 || id >= tables_.frames.size()) return Undefined();
    is_lost = is_lost || tables_.frames.is_lost[id];
    out.frames.push_back(&tables_.frames.entries[id]);
  }
  tables_.stacks.Add(std::move(out), is_lost);
  return Ok{};
}

bool TraceDecoder::HasRightColumnLengths(const pb::Samples& samples) const {
  const int count = samples.time_delta_ns_size();
  for (const int size : {samples.probe_size(), samples.thread_size(), samples.cpu_size(),
                         samples.address_delta_size()}) {
    if (size != count) return false;
  }
  const int calls = has_returns_ ? count : 0;
  for (const int size : {samples.ending_size(), samples.duration_ns_size(), samples.traps_size(),
                         samples.on_cpu_ns_plus_one_size(), samples.steps_size()}) {
    if (size != calls) return false;
  }
  const int stacks = has_stacks_ ? count : 0;
  if (samples.stack_size() != stacks) return false;
  // These columns are optional.
  for (const int size : {samples.count_size(), samples.hooks_size(), samples.age_ns_plus_one_size(),
                         samples.tail_caller_plus_one_size(), samples.goroutine_size()}) {
    if (size != 0 && size != count) return false;
  }
  for (const pb::CounterColumn& column : samples.counters()) {
    if (column.value_plus_one_size() != count) return false;
  }
  return samples.counters_size() == counter_count_;
}

Result<> TraceDecoder::Check(const pb::Samples& samples) const {
  const int count = samples.time_delta_ns_size();
  if (count == 0) return Ok{};
  if (static_cast<size_t>(count) > kMaxSamplesPerPacket) {
    return Fail("a packet has more than the limit of {} samples", kMaxSamplesPerPacket);
  }
  if (!HasRightColumnLengths(samples)) return Fail("a packet's columns differ in length");
  if (!AllBelow(samples.probe(), blob_fields_.size()) ||
      !AllBelow(samples.tail_caller_plus_one(), blob_fields_.size() + 1) ||
      !AllBelow(samples.thread(), tables_.threads.size()) ||
      !AllBelow(samples.stack(), tables_.stacks.size())) {
    return Undefined();
  }
  return Ok{};
}

Result<> TraceDecoder::ReadValues(const pb::Samples& samples) {
  values_.clear();
  const auto too_few = [] { return Fail("a packet has too few values"); };
  int next_number = 0;
  int next_blob = 0;
  for (int i = 0; i < samples.time_delta_ns_size(); ++i) {
    for (const bool is_blob : blob_fields_[samples.probe(i)]) {
      const int index = static_cast<int>(values_.size());
      if (index == samples.value_states_size()) return too_few();
      Value& value = values_.emplace_back(Value{samples.value_states(index)});
      if (!value.is_known()) continue;
      if (is_blob) {
        if (next_blob == samples.blobs_size()) return too_few();
        value.blob = samples.blobs(next_blob++);
      } else {
        if (next_number == samples.numbers_size()) return too_few();
        value.number = samples.numbers(next_number++);
      }
    }
  }
  return Ok{};
}

inline void TraceDecoder::ReadSample(const pb::Samples& samples, int i) {
  Sample& sample = sample_;
  sample.time_ns += samples.time_delta_ns(i);
  sample.address += samples.address_delta(i);
  sample.probe = samples.probe(i);
  sample.cpu = samples.cpu(i);
  // Most samples have the thread and the stack of the one before.
  if (i == 0 || samples.thread(i) != samples.thread(i - 1))
    sample.thread = &tables_.threads.entries[samples.thread(i)];
  if (has_stacks_ && (i == 0 || samples.stack(i) != samples.stack(i - 1)))
    sample.stack = &tables_.stacks.entries[samples.stack(i)];
  if (!samples.count().empty()) sample.count = samples.count(i);
  for (int counter = 0; counter < counter_count_; ++counter) {
    const uint64_t stored = samples.counters(counter).value_plus_one(i);
    sample.counters[counter] = stored == 0 ? std::nullopt : std::optional(stored - 1);
  }
  if (has_fields_) {
    sample.values = std::span(values_).subspan(cursor_.value, blob_fields_[sample.probe].size());
    cursor_.value += sample.values.size();
  }
  if (has_returns_) sample.call = CallAt(samples, i);
  if (has_why_) ReadWhy(samples, i);
  sample.aggregate.reset();
  if (cursor_.aggregate == samples.aggregates_size()) return;
  const pb::Aggregate& aggregate = samples.aggregates(cursor_.aggregate);
  if (aggregate.index() != static_cast<uint32_t>(i)) return;
  sample.aggregate = {aggregate.min_ns(), aggregate.max_ns(), aggregate.sum()};
  ++cursor_.aggregate;
}

bool TraceDecoder::NeedsLostDefinition(const pb::Samples& samples, int i) const {
  if (tables_.threads.is_lost[samples.thread(i)]) return true;
  return has_stacks_ && tables_.stacks.is_lost[samples.stack(i)];
}

const Sample* TraceDecoder::Next() {
  const pb::Samples& samples = batch_.samples();
  while (cursor_.sample < cursor_.end) {
    const int i = cursor_.sample++;
    ReadSample(samples, i);
    if (has_had_gap_ && NeedsLostDefinition(samples, i)) continue;
    delivered_ += sample_.count;
    return &sample_;
  }
  return nullptr;
}

}  // namespace pmud
