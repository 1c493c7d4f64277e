#include "daemon/engine/patch/agent/agent_memory.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "abi/gate.h"
#include "common/text.h"
#include "daemon/engine/patch/memory/patch_table.h"

namespace pmud {
namespace {

constexpr size_t kMaxThreadsAtOnce = 64;
// The first map is passed while all threads are stopped, so none can see its descriptor. Few
// processes need a second.
constexpr size_t kAnswersPerMap = 256;
// A region of answers has this in place of an address of undos.
constexpr uint64_t kHoldsAnswers = 1;

template <typename T>
std::string_view BytesOf(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

Result<> WriteAgent(const AgentLayout& layout, const ProcessMemory& memory, uint64_t address) {
  PMUD_TRY(memory.Write(address, AgentImage()));
  PMUD_TRY(memory.WriteAs(address + offsetof(pmud_agent, settings), layout.settings));
  PMUD_TRY(
      memory.WriteAs(address + offsetof(pmud_agent, followed_mask), layout.followed_places - 1));
  PMUD_TRY(memory.Write(address + offsetof(pmud_agent, probes), BytesOf(layout.probes)));
  PMUD_TRY(memory.Write(address + offsetof(pmud_agent, ops), BytesOf(layout.ops)));
  PMUD_TRY(memory.Write(address + offsetof(pmud_agent, patterns), BytesOf(layout.patterns)));
  return memory.WriteAs(address + offsetof(pmud_agent, magic), PMUD_AGENT_MAGIC);
}

// If this fails, the pages come one by one.
void Populate(uint64_t address, uint64_t bytes, Injector& injector) {
  const uint64_t start = address - address % sysconf(_SC_PAGESIZE);
  (void)injector.Call("madvise", SYS_madvise,
                      {start, address + bytes - start, MADV_POPULATE_WRITE});
}

// Returns what one more process counts against its user's quotas.
Result<std::vector<Share>> TakeShares(const AgentContext& context) {
  PMUD_ASSIGN(Share memory, context.memory_budget.Take(context.layout.control_bytes));
  PMUD_ASSIGN(Share probes, context.probe_budget.Take(context.layout.probe_count));
  return std::vector{std::move(memory), std::move(probes)};
}

}  // namespace

Result<std::unique_ptr<AgentMemory>> AgentMemory::MapControl(AgentContext& context,
                                                             const ProcessMemory& memory,
                                                             Injector& injector, uint64_t address) {
  const size_t bytes = context.layout.control_bytes;
  PMUD_ASSIGN(std::vector<Share> shares, TakeShares(context));
  PMUD_ASSIGN(SharedMemory control,
              SharedMemory::Create(injector, address + sizeof(pmud_agent), bytes));
  PMUD_TRY(context.owned.Add(control));
  return std::unique_ptr<AgentMemory>(
      new AgentMemory(context, memory, std::move(control), std::move(shares)));
}

Result<std::unique_ptr<AgentMemory>> AgentMemory::Inject(AgentContext& context,
                                                         const ProcessMemory& memory,
                                                         Injector& injector) {
  const AgentLayout& layout = context.layout;
  // This only checks the quotas, before the target is changed. MapControl takes the shares.
  PMUD_TRY(TakeShares(context));
  // No memory of the target is ever both writable and executable.
  PMUD_ASSIGN(const uint64_t address,
              injector.Call("mmap", SYS_mmap,
                            {0, sizeof(pmud_agent) + layout.control_bytes, PROT_READ | PROT_EXEC,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, ~0ULL, 0}));
  PMUD_TRY(WriteAgent(layout, memory, address));
  PMUD_ASSIGN(std::unique_ptr<AgentMemory> agent, MapControl(context, memory, injector, address));
  if (context.gate != nullptr) PMUD_TRY(agent->MapGate(injector));
  return agent;
}

SharedScratch AgentMemory::Scratch() const {
  constexpr size_t kOffset = offsetof(pmud_control, injected_arguments);
  return {{control_.data() + kOffset, sizeof(pmud_control::injected_arguments)},
          control_.address_in_target() + kOffset};
}

Result<> AgentMemory::MapGate(Injector& injector) {
  const FileMapping gate{.file = context_.gate->code_file(),
                         .address = address() + PMUD_AGENT_GATE_OFFSET,
                         .bytes = static_cast<uint64_t>(sysconf(_SC_PAGESIZE)),
                         .protection = PROT_READ | PROT_EXEC,
                         .flags = MAP_PRIVATE};
  PMUD_TRY(MapFileInTarget(gate, Scratch(), injector));
  return Ok{};
}

Result<std::unique_ptr<AgentMemory>> AgentMemory::Adopt(AgentContext& context,
                                                        const ProcessMemory& memory,
                                                        Injector& injector, uint64_t address) {
  PMUD_ASSIGN(std::unique_ptr<AgentMemory> agent, MapControl(context, memory, injector, address));
  // The child's own table says what it has. The parent may have mapped more since the fork.
  agent->regions_ = ReadRegions(memory, address);
  const std::vector<pmud_region> inherited = agent->regions_;
  for (size_t index = 0; index < inherited.size(); ++index) {
    if (inherited[index].undo_address == kHoldsAnswers)
      PMUD_TRY(agent->RemoveRegion(index, injector));
  }
  for (const pmud_region& region : inherited) {
    const bool holds_threads = region.address != 0 && region.undo_address == 0;
    if (!holds_threads) continue;
    PMUD_TRY(
        agent->MapThreads(injector, region.address, region.bytes / context.layout.thread_bytes));
  }
  return agent;
}

std::span<pmud_agent_call> AgentMemory::calls() const {
  const uint64_t offset = context_.layout.settings.calls_offset;
  if (offset == 0) return {};
  const size_t used = std::atomic_ref(control().calls_used);
  return {reinterpret_cast<pmud_agent_call*>(control_.data() + offset),
          std::min<size_t>(used + 1, PMUD_AGENT_MAX_CALLS)};
}

std::string_view AgentMemory::DetailsOfCall(size_t number) const {
  const pmud_agent_settings& settings = context_.layout.settings;
  if (settings.has_details == 0) return {};
  const char* call =
      control_.data() + settings.call_details_offset + number * settings.call_details_bytes;
  return {call + offsetof(pmud_agent_call_details, details), settings.details_bytes};
}

pmud_rule* AgentMemory::rules() const {
  return reinterpret_cast<pmud_rule*>(control_.data() + context_.layout.settings.rules_offset);
}

Result<> AgentMemory::MapAnswers(Injector& injector) {
  constexpr size_t kBytes = kAnswersPerMap * sizeof(pmud_gate_answer);
  PMUD_ASSIGN(std::unique_ptr<AnswerMap> map, context_.gate->NewAnswerMap(kAnswersPerMap));
  const FileMapping answers{
      .file = map->fd(), .bytes = kBytes, .protection = PROT_READ, .flags = MAP_SHARED};
  PMUD_ASSIGN(const uint64_t address, MapFileInTarget(answers, Scratch(), injector));
  PMUD_TRY(AddRegion({address, kBytes, kHoldsAnswers}));
  answers_.push_back({std::move(map), address});
  return Ok{};
}

// `address` is that of the thread's memory.
pmud_thread_entry AgentMemory::EntryFor(size_t index, uint64_t address) const {
  if (context_.gate == nullptr) return {address};
  const MappedAnswers& answers = answers_[index / kAnswersPerMap];
  const size_t in_map = index % kAnswersPerMap;
  return {address, answers.address + in_map * sizeof(pmud_gate_answer), answers.map->key(), in_map};
}

Result<> AgentMemory::MapThreads(Injector& injector, uint64_t address, size_t count) {
  const size_t each = context_.layout.thread_bytes;
  const size_t first = threads_.size();
  if (count > PMUD_AGENT_MAX_THREADS - first)
    return Fail("the limit is {} threads at once", WithCommas(PMUD_AGENT_MAX_THREADS));
  while (context_.gate != nullptr && answers_.size() * kAnswersPerMap < first + count)
    PMUD_TRY(MapAnswers(injector));
  const size_t bytes = count * each;
  PMUD_ASSIGN(Share share, context_.memory_budget.Take(bytes));
  PMUD_ASSIGN(SharedMemory shared, SharedMemory::Create(injector, address, bytes));
  if (address == 0) PMUD_TRY(AddRegion({shared.address_in_target(), shared.bytes()}));

  std::vector<pmud_thread_entry> entries;
  for (size_t i = 0; i < count; ++i)
    entries.push_back(EntryFor(first + i, shared.address_in_target() + i * each));
  const uint64_t table = this->address() + offsetof(pmud_agent, threads);
  PMUD_TRY(memory_.Write(table + first * sizeof(pmud_thread_entry), BytesOf(entries)));
  for (size_t i = 0; i < count; ++i) {
    free_threads_.push_back(threads_.size());
    thread_addresses_.push_back(entries[i].address);
    threads_.push_back(reinterpret_cast<pmud_thread*>(shared.data() + i * each));
  }
  shares_.push_back(std::move(share));
  thread_memories_.push_back(std::move(shared));
  return Ok{};
}

Result<> AgentMemory::ReserveThreads(size_t count, Injector& injector) {
  if (count <= free_threads_.size()) return Ok{};
  return MapThreads(injector, 0, count - free_threads_.size());
}

Result<uint32_t> AgentMemory::TakeThread(Injector& injector) {
  // Doubling keeps the mappings few. Only the pages that a thread touches take memory.
  if (free_threads_.empty())
    PMUD_TRY(ReserveThreads(std::clamp<size_t>(threads_.size(), 1, kMaxThreadsAtOnce), injector));
  const uint32_t index = free_threads_.back();
  free_threads_.pop_back();
  // Otherwise the agent's first touch of each page would be counted as the target's page fault.
  const pmud_agent_settings& settings = context_.layout.settings;
  if (settings.counter_count > 0 && settings.counts_only_time == 0) {
    const uint64_t address = thread_addresses_[index];
    Populate(address, settings.rings[PMUD_RING_SPARE].offset, injector);
    Populate(address + settings.workspace_offset, PMUD_AGENT_WORKSPACE_BYTES, injector);
  }
  return index;
}

void AgentMemory::ReturnThread(uint32_t index) {
  madvise(threads_[index], context_.layout.thread_bytes, MADV_REMOVE);
  free_threads_.push_back(index);
}

Result<size_t> AgentMemory::AddRegion(const pmud_region& region) {
  const size_t index = std::ranges::find(regions_, 0, &pmud_region::bytes) - regions_.begin();
  if (index == PMUD_AGENT_MAX_REGIONS)
    return Fail("the limit is {} mappings of pmud's", WithCommas(PMUD_AGENT_MAX_REGIONS));
  if (index == regions_.size()) regions_.emplace_back();
  regions_[index] = region;
  PMUD_TRY(memory_.WriteAs(AddressOfRegionEntry(address(), index), region));
  PMUD_TRY(memory_.WriteAs(address() + offsetof(pmud_agent, region_count), regions_.size()));
  return index;
}

// The entry goes first. The target may use the address for something else as soon as it is free.
Result<> AgentMemory::RemoveRegion(size_t index, Injector& injector) {
  if (index >= regions_.size()) return Ok{};
  const pmud_region region = std::exchange(regions_[index], {});
  PMUD_TRY(memory_.WriteAs(AddressOfRegionEntry(address(), index), pmud_region{}));
  PMUD_TRY(injector.Call("munmap", SYS_munmap, {region.address, region.bytes}));
  return Ok{};
}

Result<> AgentMemory::SetFollowed(const std::vector<uint64_t>& functions) {
  std::vector<uint64_t> table(context_.layout.followed_places);
  const size_t mask = table.size() - 1;
  // A search ends only at a free entry.
  const size_t count = std::min(functions.size(), table.size() / 4 * 3);
  for (const uint64_t function : std::span(functions).first(count)) {
    size_t place = pmud_agent_hash(function) & mask;
    while (table[place] != 0) place = (place + 1) & mask;
    table[place] = function;
  }
  return memory_.Write(address() + offsetof(pmud_agent, followed), BytesOf(table));
}

}  // namespace pmud
