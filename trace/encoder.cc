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

// Returns a function that gives each sample's entry in a column of deltas, if called in order.
auto DeltaOf(uint64_t PlainSample::*member, uint64_t before) {
  return [member, before](const PlainSample& sample) mutable {
    const uint64_t delta = sample.*member - before;
    before = sample.*member;
    return ZigZag(delta);
  };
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
  for (const pb::Probe& probe : header.probes()) {
    fields_.emplace_back(probe);
    if (!probe.fields().empty()) has_fields_ = true;
  }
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
  out.set_language(frame.language);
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
  const uint32_t id = known != stacks_.end() ? known->second : DefineStack(stack);
  if (sample.stack_name.name != 0) stacks_by_name_[sample.stack_name.name] = id;
  return id;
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

uint32_t TraceEncoder::ThreadId(uint32_t pid, uint32_t tid, std::string_view comm,
                                const ContainerName* container) {
  thread_key_.assign(comm);
  if (container != nullptr) {
    for (const std::string* name :
         {&container->container, &container->pod, &container->pod_namespace}) {
      thread_key_ += '\0';
      thread_key_ += *name;
    }
  }
  if (!host_.empty()) thread_key_.append(1, '\0').append(host_);
  AppendBytes(thread_key_, pid);
  AppendBytes(thread_key_, tid);
  return Intern(threads_, thread_key_, [&](pb::Definitions& out) {
    pb::Thread& thread = *out.add_threads();
    thread.set_pid(pid);
    thread.set_tid(tid);
    thread.set_comm(std::string(comm));
    if (!host_.empty()) thread.set_host(host_);
    if (container == nullptr) return;
    thread.set_container(container->container);
    thread.set_pod(container->pod);
    thread.set_pod_namespace(container->pod_namespace);
  });
}

void TraceEncoder::Add(const SampleToEncode& sample) {
  if (!sample.repeats_thread || thread_id_ == 0)
    thread_id_ = ThreadId(sample.pid, sample.tid, sample.comm, sample.container);
  columns_.time_delta_ns.Add(ZigZag(sample.time_ns - last_time_ns_));
  columns_.address_delta.Add(ZigZag(sample.address - last_address_));
  last_time_ns_ = sample.time_ns;
  last_address_ = sample.address;
  columns_.probe.Add(sample.probe);
  columns_.thread.Add(thread_id_);
  columns_.cpu.Add(sample.cpu);
  if (has_stacks_)
    columns_.stack.Add(sample.stack_name.id != 0 ? sample.stack_name.id : StackId(sample));
  for (size_t i = 0; i < sample.counters.size(); ++i) {
    // kUnknownCount wraps around to 0, which means unknown in the column.
    columns_.counters[i].Add(sample.counters[i] + 1);
  }
  columns_.count.AddUnlessAllAre(1, sample.count, samples_);
  if (!sample.values.empty()) AddValues(sample);
  if (has_returns_) AddCall(sample.call);
  if (sample.aggregate) AddAggregate(*sample.aggregate);
  if (sample.why != nullptr) AddWhy(*sample.why);
  ++samples_;
}

inline void TraceEncoder::AddValues(const SampleToEncode& sample) {
  const FieldLayout& fields = fields_[sample.probe];
  for (size_t field = 0; field < sample.values.size(); ++field) {
    const Value& value = sample.values[field];
    columns_.value_states.Add(value.state);
    if (!value.is_known()) continue;
    if (fields.is_blob(field)) {
      columns_.AddBlob(value.blob);
      blob_bytes_ += value.blob.size();
    } else {
      columns_.numbers.Add(ZigZag(value.number));
    }
  }
}

inline void TraceEncoder::AddCall(const Call& call) {
  columns_.ending.Add(call.ending);
  columns_.duration_ns.Add(call.duration_ns);
  columns_.on_cpu_ns_plus_one.Add(call.on_cpu_ns ? *call.on_cpu_ns + 1 : 0);
  columns_.traps.Add(call.traps);
  columns_.steps.Add(call.steps);
  columns_.hooks.AddUnlessAllAre(0, call.hooks, samples_);
  columns_.age_ns_plus_one.AddUnlessAllAre(0, call.age_ns ? *call.age_ns + 1 : 0, samples_);
  const uint32_t tail_caller_plus_one = call.tail_caller ? *call.tail_caller + 1 : 0;
  columns_.tail_caller_plus_one.AddUnlessAllAre(0, tail_caller_plus_one, samples_);
  columns_.goroutine.AddUnlessAllAre(0, call.goroutine, samples_);
}

void TraceEncoder::AddAggregate(const Aggregate& aggregate) {
  pb::Aggregate out;
  out.set_index(samples_);
  out.set_min_ns(aggregate.min_ns);
  out.set_max_ns(aggregate.max_ns);
  out.set_sum(aggregate.sum);
  columns_.AddAggregate(out);
}

void TraceEncoder::AddAll(const PlainSamples& plain) {
  const std::span<const PlainSample> samples = plain.samples;
  if (samples.empty()) return;
  columns_.time_delta_ns.AddEach(samples, DeltaOf(&PlainSample::time_ns, last_time_ns_));
  columns_.address_delta.AddEach(samples, DeltaOf(&PlainSample::address, last_address_));
  last_time_ns_ = samples.back().time_ns;
  last_address_ = samples.back().address;
  columns_.probe.AddEach(samples, &PlainSample::probe);
  columns_.thread.AddRepeated(ThreadId(plain.pid, plain.tid, plain.comm, plain.container),
                              samples.size());
  columns_.cpu.AddEach(samples, &PlainSample::cpu);
  if (!columns_.count.empty()) columns_.count.AddRepeated(1, samples.size());
  if (has_fields_) AddPlainValues(samples);
  if (has_returns_) AddPlainCalls(samples);
  samples_ += samples.size();
}

void TraceEncoder::AddPlainValues(std::span<const PlainSample> samples) {
  const auto has_only_number = [this](const PlainSample& sample) {
    const FieldLayout& fields = fields_[sample.probe];
    return fields.count == 1 && !fields.is_always_missing(0);
  };
  if (std::ranges::all_of(samples, has_only_number)) {
    columns_.value_states.AddRepeated(pb::VALUE_KNOWN, samples.size());
    columns_.numbers.AddEach(samples, [](const PlainSample& one) { return ZigZag(one.number); });
    return;
  }
  for (const PlainSample& sample : samples) {
    const FieldLayout& fields = fields_[sample.probe];
    for (size_t field = 0; field < fields.count; ++field) {
      const bool is_missing = fields.is_always_missing(field);
      columns_.value_states.Add(is_missing ? pb::VALUE_MISSING : pb::VALUE_KNOWN);
      if (!is_missing) columns_.numbers.Add(ZigZag(sample.number));
    }
  }
}

void TraceEncoder::AddPlainCalls(std::span<const PlainSample> samples) {
  const size_t count = samples.size();
  columns_.ending.AddRepeated(pb::ENDING_RETURN, count);
  columns_.duration_ns.AddEach(samples, &PlainSample::duration_ns);
  for (PackedColumn* column : {&columns_.on_cpu_ns_plus_one, &columns_.traps, &columns_.steps})
    column->AddRepeated(0, count);
  if (columns_.hooks.empty()) columns_.hooks.AddRepeated(0, samples_);
  columns_.hooks.AddEach(samples, &PlainSample::hooks);
  for (PackedColumn* column :
       {&columns_.age_ns_plus_one, &columns_.tail_caller_plus_one, &columns_.goroutine}) {
    if (!column->empty()) column->AddRepeated(0, count);
  }
}

void TraceEncoder::AddNotice(std::string notice) { batch_.add_notices(std::move(notice)); }

Result<> TraceEncoder::TakePacket(std::string& packet) {
  // The fields of a message may come in any order.
  batch_.SerializeToString(&content_);
  const size_t other_bytes = content_.size() + blob_bytes_;
  columns_.MoveTo(content_);
  using enum PacketWriter::Content;
  const bool is_mostly_numbers = other_bytes < content_.size() / 8;
  PMUD_TRY(
      writer_.WriteSerialized(content_, is_mostly_numbers ? kMostlyNumbers : kAnything, packet));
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
  stacks_by_name_.clear();
  frames_.clear();
  thread_id_ = 0;
  defined_bytes_ = 0;
  stored_bytes_ = 0;
}

void TraceEncoder::StartBatch() {
  batch_.clear_header();
  batch_.clear_header_copy();
  batch_.clear_notices();
  batch_.clear_progress();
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
