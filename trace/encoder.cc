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

// Multiplies, and folds the high half of the product into the low one.
uint64_t FoldedProduct(uint64_t a, uint64_t b) {
  const __uint128_t product = static_cast<__uint128_t>(a) * b;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

static_assert(kMaxFields <= 64);
uint64_t BlobFieldsOf(const pb::Probe& probe) {
  uint64_t bits = 0;
  for (int i = 0; i < probe.fields_size(); ++i) {
    if (IsBlob(probe.fields(i))) bits |= uint64_t{1} << i;
  }
  return bits;
}

}  // namespace

TraceEncoder::TraceEncoder(const pb::Header& header, const FrameSource& frames, size_t reset_bytes)
    : header_(header),
      source_(frames),
      reset_bytes_(reset_bytes),
      header_bytes_(header.ByteSizeLong()),
      has_stacks_(header.max_stack() > 0),
      has_returns_(header.has_returns()),
      columns_(header.counters_size()) {
  for (const pb::Probe& probe : header.probes()) blob_fields_.push_back(BlobFieldsOf(probe));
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

// Each step takes four frames, and no step waits for the product of the one before.
size_t TraceEncoder::StackHash::operator()(StackView stack) const {
  constexpr uint64_t kStep = 0x9e3779b97f4a7c15;
  constexpr size_t kFramesPerStep = 4;
  uint64_t hash = stack.end;
  uint64_t position = kStep;
  std::span<const uint32_t> rest = stack.frames;
  for (; rest.size() >= kFramesPerStep; rest = rest.subspan(kFramesPerStep)) {
    const uint64_t first_pair = Load<uint64_t>(rest.data()) + position;
    const uint64_t second_pair = Load<uint64_t>(&rest[2]) + position + kStep;
    hash += FoldedProduct(first_pair, second_pair);
    position += 2 * kStep;
  }
  for (const uint32_t frame : rest) {
    hash += FoldedProduct(frame + position, kStep);
    position += kStep;
  }
  return hash;
}

bool TraceEncoder::StackEquals::operator()(StackView a, StackView b) const {
  return a.end == b.end &&
         std::equal(a.frames.begin(), a.frames.end(), b.frames.begin(), b.frames.end());
}

uint32_t TraceEncoder::StackId(const SampleToEncode& sample) {
  const StackView stack{sample.frames, sample.stack_end};
  const auto known = stacks_.find(stack);
  return known != stacks_.end() ? known->second : DefineStack(stack);
}

uint32_t TraceEncoder::DefineStack(StackView stack) {
  const uint32_t id = stacks_.size() + 1;
  stacks_.emplace(StackKey{{stack.frames.begin(), stack.frames.end()}, stack.end}, id);
  defined_bytes_ += stack.frames.size_bytes() + sizeof(uint64_t) + kDefinitionBytes;
  pb::Stack& out = *batch_.mutable_definitions()->add_stacks();
  for (const uint32_t number : stack.frames) out.add_frames(FrameId(number));
  out.set_end(stack.end);
  return id;
}

uint32_t TraceEncoder::ThreadId(const SampleToEncode& sample) {
  thread_key_.assign(sample.comm);
  AppendBytes(thread_key_, sample.pid);
  AppendBytes(thread_key_, sample.tid);
  return Intern(threads_, thread_key_, [&](pb::Definitions& out) {
    pb::Thread& thread = *out.add_threads();
    thread.set_pid(sample.pid);
    thread.set_tid(sample.tid);
    thread.set_comm(std::string(sample.comm));
  });
}

void TraceEncoder::Add(const SampleToEncode& sample) {
  if (!sample.repeats_thread || thread_id_ == 0) thread_id_ = ThreadId(sample);
  columns_.time_delta_ns.AddVarying(ZigZag(sample.time_ns - last_time_ns_));
  columns_.address_delta.Add(ZigZag(sample.address - last_address_));
  last_time_ns_ = sample.time_ns;
  last_address_ = sample.address;
  columns_.probe.AddVarying(sample.probe);
  columns_.thread.Add(thread_id_);
  columns_.cpu.Add(sample.cpu);
  if (has_stacks_) columns_.stack.AddVarying(StackId(sample));
  for (size_t i = 0; i < sample.counters.size(); ++i) {
    // kUnknownCount wraps around to 0, which means unknown in the column.
    columns_.counters[i].AddVarying(sample.counters[i] + 1);
  }
  columns_.count.AddUnlessAllAre(1, sample.count, samples_);
  if (!sample.values.empty()) AddValues(sample);
  if (has_returns_) AddCall(sample.call);
  if (sample.aggregate) AddAggregate(*sample.aggregate);
  ++samples_;
}

inline void TraceEncoder::AddValues(const SampleToEncode& sample) {
  uint64_t blob_fields = blob_fields_[sample.probe];
  for (const Value& value : sample.values) {
    const bool is_blob = blob_fields % 2 != 0;
    blob_fields /= 2;
    columns_.value_states.Add(value.state);
    if (!value.is_known()) continue;
    if (is_blob) {
      columns_.AddBlob(value.blob);
      blob_bytes_ += value.blob.size();
    } else {
      columns_.numbers.AddVarying(ZigZag(value.number));
    }
  }
}

inline void TraceEncoder::AddCall(const Call& call) {
  columns_.ending.Add(call.ending);
  columns_.duration_ns.AddVarying(call.duration_ns);
  columns_.on_cpu_ns_plus_one.Add(call.on_cpu_ns ? *call.on_cpu_ns + 1 : 0);
  columns_.traps.Add(call.traps);
  columns_.steps.Add(call.steps);
  columns_.hooks.AddUnlessAllAre(0, call.hooks, samples_);
  columns_.age_ns_plus_one.AddUnlessAllAre(0, call.age_ns ? *call.age_ns + 1 : 0, samples_);
  const uint32_t tail_caller_plus_one = call.tail_caller ? *call.tail_caller + 1 : 0;
  columns_.tail_caller_plus_one.AddUnlessAllAre(0, tail_caller_plus_one, samples_);
}

void TraceEncoder::AddAggregate(const Aggregate& aggregate) {
  pb::Aggregate out;
  out.set_index(samples_);
  out.set_min_ns(aggregate.min_ns);
  out.set_max_ns(aggregate.max_ns);
  out.set_sum(aggregate.sum);
  columns_.AddAggregate(out);
}

void TraceEncoder::AddNotice(std::string notice) { batch_.add_notices(std::move(notice)); }

Result<> TraceEncoder::TakePacket(std::string& packet) {
  // The fields of a message may come in any order.
  batch_.SerializeToString(&content_);
  columns_.MoveTo(content_);
  PMUD_TRY(writer_.WriteSerialized(content_, packet));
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
  for (IdTable* table : {&strings_, &modules_, &threads_}) table->clear();
  stacks_.clear();
  frames_.clear();
  thread_id_ = 0;
  defined_bytes_ = 0;
  stored_bytes_ = 0;
}

void TraceEncoder::StartBatch() {
  batch_.clear_header();
  batch_.clear_header_copy();
  batch_.clear_notices();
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
