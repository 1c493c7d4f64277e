#include "trace/encoder.h"

#include <algorithm>

#include "common/bytes.h"

namespace pmud {
namespace {

// Roughly what a definition costs in a table, beyond its text.
constexpr size_t kDefinitionBytes = 64;
// An early reset waits until the epoch has stored this many bytes for each byte of definitions.
// Definitions compress to about a tenth, so repeating them adds about a twentieth to the trace.
constexpr size_t kStoredPerDefinedByte = 2;
constexpr size_t kMinEpochBytes = size_t{16} << 10;

// The key of a stack or a thread is some bytes followed by a number.
bool KeyEquals(const std::string& key, std::string_view bytes, uint64_t number) {
  return key.size() == bytes.size() + sizeof number && key.starts_with(bytes) &&
         Load<uint64_t>(&key[bytes.size()]) == number;
}

void SetKey(std::string& key, std::string_view bytes, uint64_t number) {
  key.assign(bytes);
  AppendBytes(key, number);
}

// Empties the columns but keeps their memory. Clear() would free the counters' columns, and the
// next batch would have to grow them again.
void ClearColumns(pb::Samples& samples) {
  samples.clear_time_delta_ns();
  samples.clear_probe();
  samples.clear_thread();
  samples.clear_cpu();
  samples.clear_address_delta();
  samples.clear_stack();
  samples.clear_count();
  samples.clear_value_states();
  samples.clear_numbers();
  samples.clear_ending();
  samples.clear_duration_ns();
  samples.clear_on_cpu_ns_plus_one();
  samples.clear_traps();
  samples.clear_steps();
  samples.clear_hooks();
  samples.clear_aggregates();
  samples.clear_age_ns_plus_one();
  samples.clear_tail_caller_plus_one();
  // Blobs are freed, because each could hold on to a megabyte.
  *samples.mutable_blobs() = google::protobuf::RepeatedPtrField<std::string>();
  for (pb::CounterColumn& column : *samples.mutable_counters()) column.clear_value_plus_one();
}

}  // namespace

TraceEncoder::TraceEncoder(const pb::Header& header, const FrameSource& frames, size_t reset_bytes)
    : header_(header),
      source_(frames),
      reset_bytes_(reset_bytes),
      header_bytes_(header.ByteSizeLong()),
      counter_count_(header.counters_size()),
      has_stacks_(header.max_stack() > 0) {
  for (int i = 0; i < counter_count_; ++i) batch_.mutable_samples()->add_counters();
  batch_.set_epoch(1);
  StartBatch();
  *batch_.mutable_header() = header;
}

template <typename Define>
uint32_t TraceEncoder::Intern(IdTable& table, std::string_view key, Define define) {
  if (const auto known = table.find(key); known != table.end()) return known->second;
  const uint32_t id = table.size() + 1;
  table.emplace(key, id);
  defined_bytes_ += key.size() + kDefinitionBytes;
  define(*batch_.mutable_definitions());
  return id;
}

uint32_t TraceEncoder::StringId(std::string_view text) {
  if (text.empty()) return 0;
  return Intern(strings_, text,
                [&](pb::Definitions& out) { out.add_strings(text.data(), text.size()); });
}

uint32_t TraceEncoder::ModuleId(const Frame& frame) {
  if (frame.module.empty()) return 0;
  const std::string key = std::string(frame.module) + '\0' + std::string(frame.build_id);
  return Intern(modules_, key, [&](pb::Definitions& out) {
    pb::Module& module = *out.add_modules();
    module.set_path(std::string(frame.module));
    module.set_build_id(std::string(frame.build_id));
  });
}

uint32_t TraceEncoder::FrameId(uint32_t number) {
  const auto [entry, is_new] = frames_.try_emplace(number, frames_.size() + 1);
  if (!is_new) return entry->second;
  const Frame frame = source_.Describe(number);
  pb::Frame& out = *batch_.mutable_definitions()->add_frames();
  out.set_module(ModuleId(frame));
  out.set_address(frame.address);
  out.set_is_file_offset(frame.is_file_offset);
  out.set_offset(frame.offset);
  out.set_knows_start(frame.knows_start);
  for (const Location& location : frame.locations) {
    pb::Location& encoded = *out.add_locations();
    encoded.set_function(StringId(location.function));
    encoded.set_file(StringId(location.file));
    encoded.set_line(location.line);
  }
  defined_bytes_ += kDefinitionBytes * (1 + frame.locations.size());
  return entry->second;
}

uint32_t TraceEncoder::StackId(const SampleToEncode& sample) {
  const std::string_view frames(reinterpret_cast<const char*>(sample.frames.data()),
                                sample.frames.size_bytes());
  if (KeyEquals(recent_stack_.key, frames, sample.stack_end)) return recent_stack_.id;
  SetKey(recent_stack_.key, frames, sample.stack_end);
  recent_stack_.id = Intern(stacks_, recent_stack_.key, [&](pb::Definitions& out) {
    pb::Stack& stack = *out.add_stacks();
    for (const uint32_t number : sample.frames) stack.add_frames(FrameId(number));
    stack.set_end(sample.stack_end);
  });
  return recent_stack_.id;
}

uint32_t TraceEncoder::ThreadId(const SampleToEncode& sample) {
  const uint64_t pid_and_tid = (uint64_t{sample.pid} << 32) | sample.tid;
  if (KeyEquals(recent_thread_.key, sample.comm, pid_and_tid)) return recent_thread_.id;
  SetKey(recent_thread_.key, sample.comm, pid_and_tid);
  recent_thread_.id = Intern(threads_, recent_thread_.key, [&](pb::Definitions& out) {
    pb::Thread& thread = *out.add_threads();
    thread.set_pid(sample.pid);
    thread.set_tid(sample.tid);
    thread.set_comm(std::string(sample.comm));
  });
  return recent_thread_.id;
}

void TraceEncoder::Add(const SampleToEncode& sample) {
  pb::Samples& out = *batch_.mutable_samples();
  out.add_time_delta_ns(static_cast<int64_t>(sample.time_ns - last_time_ns_));
  out.add_address_delta(static_cast<int64_t>(sample.address - last_address_));
  last_time_ns_ = sample.time_ns;
  last_address_ = sample.address;
  out.add_probe(sample.probe);
  out.add_thread(ThreadId(sample));
  out.add_cpu(sample.cpu);
  if (has_stacks_) out.add_stack(StackId(sample));
  for (int i = 0; i < counter_count_; ++i) {
    // kUnknownCount wraps around to 0, which means unknown in the column.
    out.mutable_counters(i)->add_value_plus_one(sample.counters[i] + 1);
  }
  // The column of counts stays empty for as long as every count is 1.
  if (sample.count != 1 || !out.count().empty()) {
    out.mutable_count()->Resize(static_cast<int>(samples_), 1);
    out.add_count(sample.count);
  }
  if (!sample.values.empty()) AddValues(sample);
  if (header_.has_returns()) AddCall(sample.call);
  if (sample.aggregate) {
    pb::Aggregate& aggregate = *out.add_aggregates();
    aggregate.set_index(samples_);
    aggregate.set_min_ns(sample.aggregate->min_ns);
    aggregate.set_max_ns(sample.aggregate->max_ns);
    aggregate.set_sum(sample.aggregate->sum);
  }
  ++samples_;
}

void TraceEncoder::AddValues(const SampleToEncode& sample) {
  pb::Samples& out = *batch_.mutable_samples();
  auto field = header_.probes(static_cast<int>(sample.probe)).fields().begin();
  for (const Value& value : sample.values) {
    const bool is_blob = IsBlob(*field);
    ++field;
    out.add_value_states(value.state);
    if (!value.is_known()) continue;
    if (is_blob) {
      out.add_blobs(std::string(value.blob));
      blob_bytes_ += value.blob.size();
    } else {
      out.add_numbers(static_cast<int64_t>(value.number));
    }
  }
}

void TraceEncoder::AddCall(const Call& call) {
  pb::Samples& out = *batch_.mutable_samples();
  out.add_ending(call.ending);
  out.add_duration_ns(call.duration_ns);
  out.add_on_cpu_ns_plus_one(call.on_cpu_ns ? *call.on_cpu_ns + 1 : 0);
  out.add_traps(call.traps);
  out.add_steps(call.steps);
  // These three columns stay empty until a sample needs them.
  if (call.hooks > 0 || !out.hooks().empty()) {
    out.mutable_hooks()->Resize(static_cast<int>(samples_), 0);
    out.add_hooks(call.hooks);
  }
  if (call.was_in_progress() || !out.age_ns_plus_one().empty()) {
    out.mutable_age_ns_plus_one()->Resize(static_cast<int>(samples_), 0);
    out.add_age_ns_plus_one(call.age_ns ? *call.age_ns + 1 : 0);
  }
  if (call.tail_caller || !out.tail_caller_plus_one().empty()) {
    out.mutable_tail_caller_plus_one()->Resize(static_cast<int>(samples_), 0);
    out.add_tail_caller_plus_one(call.tail_caller ? *call.tail_caller + 1 : 0);
  }
}

void TraceEncoder::AddNotice(std::string notice) { batch_.add_notices(std::move(notice)); }

Result<> TraceEncoder::TakePacket(std::string& packet) {
  PMUD_TRY(writer_.Write(batch_, packet));
  stored_bytes_ += packet.size();
  StartBatch();
  return Ok{};
}

bool TraceEncoder::IsResetDue() const {
  if (defined_bytes_ > reset_bytes_) return true;
  const size_t bytes_to_repeat = defined_bytes_ + header_bytes_;
  return stored_bytes_ > std::max(kMinEpochBytes, kStoredPerDefinedByte * bytes_to_repeat);
}

void TraceEncoder::StartEpoch() {
  batch_.set_epoch(batch_.epoch() + 1);
  *batch_.mutable_header_copy() = header_;
  for (IdTable* table : {&strings_, &modules_, &stacks_, &threads_}) table->clear();
  frames_.clear();
  recent_stack_ = {};
  recent_thread_ = {};
  defined_bytes_ = 0;
  stored_bytes_ = 0;
}

void TraceEncoder::StartBatch() {
  batch_.clear_header();
  batch_.clear_header_copy();
  batch_.clear_notices();
  ClearColumns(*batch_.mutable_samples());
  samples_ = 0;
  blob_bytes_ = 0;
  last_time_ns_ = 0;
  last_address_ = 0;

  batch_.set_reset(IsResetDue());
  if (batch_.reset()) StartEpoch();
  pb::Definitions& definitions = *batch_.mutable_definitions();
  definitions.Clear();
  definitions.set_first_string(strings_.size() + 1);
  definitions.set_first_module(modules_.size() + 1);
  definitions.set_first_frame(frames_.size() + 1);
  definitions.set_first_stack(stacks_.size() + 1);
  definitions.set_first_thread(threads_.size() + 1);
}

}  // namespace pmud
