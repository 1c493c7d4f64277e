#include "daemon/engine/patch/session/record_reader.h"

#include <cstring>
#include <random>

#include "abi/op_machine.h"
#include "daemon/stacks/named_stacks.h"

namespace pmud {
namespace {

constexpr size_t kMaxEarlyCopies = NamedStacks::kMaxSingleUse;
// The sink asks for a pause only as hits fill it, and a target may send no end of other records.
constexpr size_t kMaxStepsAtOnce = 4096;

uint64_t RandomNumber() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

template <typename T>
const T& RecordOf(const pmud_agent_header& header) {
  return *reinterpret_cast<const T*>(&header);
}

const pmud_agent_call_end& EndOf(const pmud_agent_hit& record) {
  return *reinterpret_cast<const pmud_agent_call_end*>(&record + 1);
}

uint64_t HooksOf(const pmud_agent_hit& call) { return std::max<uint64_t>(EndOf(call).hooks, 1); }

}  // namespace

RecordReader::RecordReader(const Instrumentation& plan, const AgentLayout& layout,
                           RecordQueue& queue, Gate* gate, TscClock clock)
    : plan_(plan),
      layout_(layout),
      queue_(queue),
      gate_(gate),
      clock_(std::move(clock)),
      secret_(RandomNumber()) {
  if (plan.settings.kept_registers > 0) hit_.values = &values_;
  if (plan.settings.returns) hit_.call_end = &end_;
}

bool RecordReader::Drain(EventSink& sink) {
  sink_ = &sink;
  clock_.Adjust();
  for (size_t step = 0; step < kMaxStepsAtOnce; ++step) {
    if (awaited_copy_ && !DeliverAwaitedCopy()) return false;
    if (batch_.records.empty()) {
      if (!DeliverCopiesEarly()) return false;
      std::optional<RecordBatch> next = queue_.Take();
      if (!next) return true;
      batch_ = *std::move(next);
      hit_.header.pid = batch_.thread.pid;
      hit_.header.comm = batch_.thread.comm;
      hit_.header.cgroup = batch_.thread.cgroup;
    }
    if (layout_.settings.has_details == 0 && DeliverPlainHits() > 0) continue;
    const auto& record = *reinterpret_cast<const pmud_agent_header*>(batch_.records.data());
    batch_.records = batch_.records.subspan(record.bytes);
    if (Deliver(record) == Next::kPause) return false;
  }
  return false;
}

// Delivers the hits at the front of the batch, for as long as they are plain and of one thread.
// Returns how many there were.
size_t RecordReader::DeliverPlainHits() {
  const size_t hit_bytes = layout_.settings.hit_bytes;
  const bool returns = plan_.settings.returns;
  const char* const records = batch_.records.data();
  const size_t room = sink_->room_for_plain_hits(batch_.thread.cgroup);
  const size_t most = std::min({plain_hits_.size(), room, batch_.records.size() / hit_bytes});
  if (most == 0) return 0;
  const uint32_t tid = reinterpret_cast<const pmud_agent_hit*>(records)->tid;

  size_t count = 0;
  for (; count < most; ++count) {
    const auto& record = *reinterpret_cast<const pmud_agent_hit*>(records + count * hit_bytes);
    if (record.header.type != PMUD_AGENT_HIT || record.tid != tid) break;
    if (returns && record.header.ended != PMUD_ENDED_RETURN) break;
    PlainSample& hit = plain_hits_[count];
    hit.time_ns = clock_.ToNs(record.start);
    hit.address = record.pc;
    hit.probe = record.header.probe;
    hit.cpu = record.cpu;
    if (!returns) continue;
    const pmud_program& program = plan_.sites[hit.probe].action.program;
    hit.duration_ns = DurationOf(record, hit.time_ns);
    hit.hooks = HooksOf(record);
    hit.number = pmud_cut_to_width(EndOf(record).result, program.retval_spare_bits,
                                   program.retval_is_signed != 0);
  }
  const Comm& comm = batch_.thread.comm;
  sink_->OnPlainHits({.pid = static_cast<uint32_t>(batch_.thread.pid),
                      .tid = tid,
                      .comm = {comm.data(), strnlen(comm.data(), comm.size())},
                      .samples = std::span(plain_hits_).first(count)},
                     batch_.thread.cgroup);
  batch_.records = batch_.records.subspan(count * hit_bytes);
  return count;
}

// Both ends go through the clock, so that an inner call never seems to outlast its caller.
inline uint64_t RecordReader::DurationOf(const pmud_agent_hit& call, uint64_t start_ns) {
  return std::max(clock_.ToNs(EndOf(call).end), start_ns) - start_ns;
}

// A process chooses its serials and ids by itself. This keeps it from choosing another process's.
uint64_t RecordReader::OwnNumber(uint32_t pid, uint64_t number) const {
  return pmud_mix(pmud_mix(secret_, pid), number);
}

uint64_t RecordReader::OwnStackId(uint32_t pid, uint64_t id) const {
  const bool is_single_use = id != 0 && id % 2 == 0;
  return is_single_use ? OwnNumber(pid, id) << 1 : id;
}

EventSink::Next RecordReader::Deliver(const pmud_agent_header& record) {
  const uint32_t pid = hit_.header.pid;
  switch (record.type) {
    case PMUD_AGENT_HIT:
      return DeliverHit(RecordOf<pmud_agent_hit>(record));
    case PMUD_AGENT_STACK:
      return DefineStack(RecordOf<pmud_agent_stack>(record));
    case PMUD_AGENT_VALUE_CHUNK:
      AddValueChunk(RecordOf<pmud_agent_value_chunk>(record));
      break;
    case PMUD_AGENT_UNUSED_CHUNKS:
      value_chunks_.Take(OwnNumber(pid, RecordOf<pmud_agent_reference>(record).number));
      break;
    case PMUD_AGENT_PYTHON_PIECE:
      sink_->OnPythonPiece(RecordOf<pmud_python_piece>(record));
      break;
    default:  // Only PMUD_AGENT_COPIED_STACK is left, since the records have been checked.
      awaited_copy_ = OwnStackId(pid, RecordOf<pmud_agent_copied_stack>(record).id & ~1ULL);
      awaited_python_id_ = RecordOf<pmud_agent_copied_stack>(record).python_id;
  }
  return Next::kKeepReading;
}

EventSink::Next RecordReader::DeliverHit(const pmud_agent_hit& record) {
  HitHeader& header = hit_.header;
  header.time_ns = clock_.ToNs(record.start);
  header.probe = record.header.probe;
  // The session expects the address of the site, and the hook is at the place that was named.
  header.pc = record.pc + plan_.sites[header.probe].action.moved_by;
  header.tid = record.tid;
  header.cpu = record.cpu;
  if (plan_.settings.returns) {
    end_.duration_ns = DurationOf(record, header.time_ns);
    end_.how = static_cast<pmud_ended>(record.header.ended);
    end_.hooks = HooksOf(record);
    const bool is_valid = EndOf(record).watched <= PMUD_WATCHED_ON_ONE_OF_ITS_THREADS;
    end_.watched =
        is_valid ? static_cast<pmud_watched>(EndOf(record).watched) : PMUD_WATCHED_WITH_LOSS;
  }
  if (layout_.settings.has_details != 0) return DeliverWithDetails(record);
  SetResult(record);
  return sink_->OnHit(hit_);
}

void RecordReader::SetResult(const pmud_agent_hit& record) {
  if (!plan_.settings.returns) return;
  const pmud_program& program = plan_.sites[record.header.probe].action.program;
  if (program.retval_register_plus_one != 0)
    pmud_keep_retval(&program, end_.how, EndOf(record).result, &values_);
}

EventSink::Next RecordReader::DeliverWithDetails(const pmud_agent_hit& record) {
  const pmud_agent_settings& settings = layout_.settings;
  const auto& details = *reinterpret_cast<const pmud_agent_details*>(
      reinterpret_cast<const char*>(&record) + layout_.details_offset());
  const size_t word_count = pmud_detail_words(settings.counter_count, settings.kept_registers);
  const std::span<const __u64> words(details.words, word_count);
  const uint32_t pid = hit_.header.pid;

  hit_.stack.id = OwnStackId(pid, details.stack_id);
  hit_.counts = words.first(settings.counter_count);
  end_.tail_caller.reset();
  if (details.tail_caller_plus_one != 0) end_.tail_caller = details.tail_caller_plus_one - 1;
  if (settings.by_comm != 0)
    std::memcpy(hit_.header.comm.data(), details.words + word_count, PMUD_COMM_BYTES);
  if (settings.kept_registers == 0) return sink_->OnHit(hit_);

  const std::span<const __u64> values = words.subspan(settings.counter_count);
  std::memcpy(&values_, values.data(), values.size_bytes());
  SetResult(record);
  std::vector<std::string> blobs;
  if (details.has_value_chunks != 0) blobs = value_chunks_.Take(OwnNumber(pid, values_.serial));
  hit_.blobs = blobs;
  return sink_->OnHit(hit_);
}

EventSink::Next RecordReader::DefineStack(const pmud_agent_stack& record) {
  HitStack stack{.id = OwnStackId(hit_.header.pid, record.id),
                 .end = static_cast<pmud_stack_end>(record.end)};
  stack.SetWalkedFrames({record.frames, record.frame_count});
  return sink_->OnStackDefinition(hit_.header, stack);
}

void RecordReader::AddValueChunk(const pmud_agent_value_chunk& record) {
  value_chunks_.Add(OwnNumber(hit_.header.pid, record.chunk.serial), record.chunk);
}

// Until the session has walked a copy, the agent lacks its rules and has more and more stacks
// copied. So copies do not wait for their turn among the records.
bool RecordReader::DeliverCopiesEarly() {
  const bool has_room =
      layout_.settings.max_stack > 0 && early_copies_.size() < kMaxEarlyCopies / 2;
  return !has_room || gate_->DrainCopiedStacks(*this);
}

bool RecordReader::DeliverAwaitedCopy() {
  // If the gate's ring runs dry, the target has made the id up.
  if (early_copies_.erase(*awaited_copy_) == 0 && !gate_->DrainCopiedStacks(*this)) return false;
  sink_->OnPythonFrames(*awaited_copy_, awaited_python_id_);
  awaited_copy_.reset();
  return true;
}

// The sink has to walk the copy before the next is read, so this always pauses.
EventSink::Next RecordReader::OnStackDefinition(const HitHeader& header, const HitStack& stack) {
  HitStack own = stack;
  own.id = OwnStackId(header.pid, stack.id & ~1ULL);
  own.python_comes_later = true;
  if (early_copies_.size() == kMaxEarlyCopies) early_copies_.clear();
  early_copies_.insert(own.id);
  sink_->OnStackDefinition(header, own);
  return Next::kPause;
}

}  // namespace pmud
