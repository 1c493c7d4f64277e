#include "common/trace/decoder.h"

#include <algorithm>

namespace pmud {
namespace {

// Far above what the encoder defines between two resets.
constexpr size_t kMaxDefinedBytes = size_t{256} << 20;
constexpr size_t kEntryBytes = 64;

template <typename Ids>
bool AllBelow(const Ids& ids, size_t end) {
  return std::all_of(ids.begin(), ids.end(), [end](uint32_t id) { return id < end; });
}

template <typename List, typename Table>
bool Continues(uint32_t first_id, const List& list, const Table& table) {
  return list.empty() || first_id == table.size();
}

bool IsSound(const pb::Field& field) {
  return !field.is_array() || field.bytes() - 1 < sizeof(uint64_t);
}

Call CallAt(const pb::Samples& samples, int i) {
  const uint64_t on_cpu = samples.on_cpu_ns_plus_one(i);
  return {samples.ending(i), samples.duration_ns(i),
          on_cpu == 0 ? std::nullopt : std::optional(on_cpu - 1), samples.traps(i),
          samples.steps(i)};
}

Error Undefined() { return Fail("a frame uses an id that was never defined"); }

}  // namespace

Result<> TraceDecoder::Decode(std::string_view frame) {
  if (has_summary_) return Fail("there is more after the end of the trace");
  PMUD_TRY(reader_.Read(frame, batch_));
  if (batch_.has_header() == has_header_) return Fail("the header is missing or repeated");
  if (batch_.has_header()) PMUD_TRY(TakeHeader(batch_.header()));
  if (batch_.reset()) {
    sink_.OnReset();
    tables_ = Tables();
  }
  PMUD_TRY(Define(batch_.definitions()));
  PMUD_TRY(Check(batch_.samples()));
  PMUD_TRY(ReadValues(batch_.samples()));
  Deliver(batch_.samples());
  for (const std::string& notice : batch_.notices()) sink_.OnNotice(notice);
  if (batch_.has_summary()) {
    has_summary_ = true;
    sink_.OnSummary(batch_.summary());
  }
  return Ok{};
}

Result<> TraceDecoder::TakeHeader(const pb::Header& header) {
  counter_count_ = header.counters_size();
  if (static_cast<size_t>(counter_count_) > kMaxCounters ||
      static_cast<size_t>(header.probes_size()) > kMaxProbes ||
      header.max_stack() > kMaxStackFrames) {
    return Fail("the header is over this release's limit on counters, probes or stack depth");
  }
  for (const pb::Probe& probe : header.probes()) {
    if (static_cast<size_t>(probe.fields_size()) > kMaxFields ||
        !std::all_of(probe.fields().begin(), probe.fields().end(), IsSound)) {
      return Fail("the header has too many fields, or one of an impossible size");
    }
    std::transform(probe.fields().begin(), probe.fields().end(),
                   std::back_inserter(blob_fields_.emplace_back()), IsBlob);
  }
  has_returns_ = header.has_returns();
  has_stacks_ = header.max_stack() > 0;
  has_header_ = true;
  sink_.OnHeader(header);
  return Ok{};
}

Result<> TraceDecoder::Define(const pb::Definitions& definitions) {
  if (!Continues(definitions.first_string(), definitions.strings(), tables_.strings) ||
      !Continues(definitions.first_module(), definitions.modules(), tables_.modules) ||
      !Continues(definitions.first_frame(), definitions.frames(), tables_.frames) ||
      !Continues(definitions.first_stack(), definitions.stacks(), tables_.stacks) ||
      !Continues(definitions.first_thread(), definitions.threads(), tables_.threads)) {
    return Fail("a frame's definitions are out of order");
  }
  const size_t entries = definitions.strings().size() + definitions.modules().size() +
                         definitions.frames().size() + definitions.stacks().size() +
                         definitions.threads().size();
  if (entries == 0) return Ok{};
  tables_.bytes += definitions.ByteSizeLong() + entries * kEntryBytes;
  if (tables_.bytes > kMaxDefinedBytes) {
    return Fail("the trace defines more than the limit of {} bytes", kMaxDefinedBytes);
  }

  for (const std::string& text : definitions.strings()) tables_.strings.push_back(text);
  for (const pb::Module& module : definitions.modules()) tables_.modules.push_back(module);
  for (const pb::Frame& frame : definitions.frames()) PMUD_TRY(DefineFrame(frame));
  for (const pb::Stack& stack : definitions.stacks()) PMUD_TRY(DefineStack(stack));
  for (const pb::Thread& thread : definitions.threads()) {
    const uint32_t id = tables_.threads.size();
    tables_.threads.push_back({id, thread.pid(), thread.tid(), thread.comm()});
  }
  return Ok{};
}

Result<> TraceDecoder::DefineFrame(const pb::Frame& frame) {
  if (frame.module() >= tables_.modules.size()) return Undefined();
  const pb::Module& module = tables_.modules[frame.module()];
  Frame out{module.path(), module.build_id(), frame.address(), frame.is_file_offset(),
            frame.offset()};
  out.knows_start = frame.knows_start();
  for (const pb::Location& location : frame.locations()) {
    if (std::max(location.function(), location.file()) >= tables_.strings.size())
      return Undefined();
    out.locations.push_back(
        {tables_.strings[location.function()], tables_.strings[location.file()], location.line()});
  }
  if (out.locations.empty()) out.locations.emplace_back();
  tables_.frames.push_back(std::move(out));
  return Ok{};
}

Result<> TraceDecoder::DefineStack(const pb::Stack& stack) {
  if (static_cast<size_t>(stack.frames_size()) > kMaxStackFrames) {
    return Fail("a stack has more than the limit of {} frames", kMaxStackFrames);
  }
  Stack out{.id = static_cast<uint32_t>(tables_.stacks.size()), .end = stack.end()};
  for (const uint32_t id : stack.frames()) {
    if (id == 0 || id >= tables_.frames.size()) return Undefined();
    out.frames.push_back(&tables_.frames[id]);
  }
  tables_.stacks.push_back(std::move(out));
  return Ok{};
}

Result<> TraceDecoder::Check(const pb::Samples& samples) const {
  const int count = samples.time_delta_ns_size();
  if (count == 0) return Ok{};
  if (static_cast<size_t>(count) > kMaxSamplesPerFrame) {
    return Fail("a frame has more than the limit of {} samples", kMaxSamplesPerFrame);
  }
  const auto is_whole = [count](const pb::CounterColumn& column) {
    return column.value_plus_one_size() == count;
  };
  if (samples.probe_size() != count || samples.thread_size() != count ||
      samples.cpu_size() != count || samples.address_delta_size() != count ||
      samples.stack_size() != (has_stacks_ ? count : 0) ||
      (!samples.count().empty() && samples.count_size() != count) ||
      samples.counters_size() != counter_count_ ||
      !std::all_of(samples.counters().begin(), samples.counters().end(), is_whole)) {
    return Fail("a frame's columns differ in length");
  }
  for (const int size : {samples.ending_size(), samples.duration_ns_size(), samples.traps_size(),
                         samples.on_cpu_ns_plus_one_size(), samples.steps_size()}) {
    if (size != (has_returns_ ? count : 0)) return Fail("a frame's columns differ in length");
  }
  if (!AllBelow(samples.probe(), blob_fields_.size()) ||
      !AllBelow(samples.thread(), tables_.threads.size()) ||
      !AllBelow(samples.stack(), tables_.stacks.size())) {
    return Undefined();
  }
  return Ok{};
}

Result<> TraceDecoder::ReadValues(const pb::Samples& samples) {
  values_.clear();
  int numbers = 0;
  int blobs = 0;
  for (int i = 0; i < samples.time_delta_ns_size(); ++i) {
    for (const bool is_blob : blob_fields_[samples.probe(i)]) {
      const int index = static_cast<int>(values_.size());
      if (index == samples.value_states_size()) return Fail("a frame has too few values");
      Value& value = values_.emplace_back(Value{samples.value_states(index)});
      if (!value.is_known()) continue;
      if (is_blob ? blobs == samples.blobs_size() : numbers == samples.numbers_size()) {
        return Fail("a frame has too few values");
      }
      if (is_blob) {
        value.blob = samples.blobs(blobs++);
      } else {
        value.number = samples.numbers(numbers++);
      }
    }
  }
  return Ok{};
}

void TraceDecoder::Deliver(const pb::Samples& samples) {
  Sample sample;
  std::span<const Value> values = values_;
  auto aggregate = samples.aggregates().begin();
  for (int i = 0; i < samples.time_delta_ns_size(); ++i) {
    sample.time_ns += samples.time_delta_ns(i);
    sample.address += samples.address_delta(i);
    sample.probe = samples.probe(i);
    sample.cpu = samples.cpu(i);
    sample.thread = &tables_.threads[samples.thread(i)];
    if (has_stacks_) sample.stack = &tables_.stacks[samples.stack(i)];
    if (!samples.count().empty()) sample.count = samples.count(i);
    for (int counter = 0; counter < counter_count_; ++counter) {
      const uint64_t stored = samples.counters(counter).value_plus_one(i);
      sample.counters[counter] = stored == 0 ? std::nullopt : std::optional(stored - 1);
    }
    sample.values = values.first(blob_fields_[sample.probe].size());
    values = values.subspan(sample.values.size());
    if (has_returns_) sample.call = CallAt(samples, i);
    sample.aggregate.reset();
    if (aggregate != samples.aggregates().end() && aggregate->index() == static_cast<uint32_t>(i)) {
      sample.aggregate = {aggregate->min_ns(), aggregate->max_ns(), aggregate->sum()};
      ++aggregate;
    }
    sink_.OnSample(sample);
  }
}

}  // namespace pmud
