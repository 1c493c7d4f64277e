#include "daemon/engine/patch/agent/rule_tables.h"

#include <algorithm>

#include "daemon/engine/patch/memory/patch_table.h"
#include "daemon/files/file_status.h"

namespace pmud {
namespace {

// A file's version is its index, shifted past any offset.
constexpr int kFileShift = 40;
// These take apart what pmud_rule_key has put together.
constexpr int kKeyShift = 3;
uint64_t OffsetInKey(uint64_t key) { return (key >> kKeyShift) % (uint64_t{1} << kFileShift); }
uint64_t KindInKey(uint64_t key) { return key % (1 << kKeyShift) >> 1; }

uint64_t ModifiedNs(const Fd& file) { return ToNs(StatusOf(file.get()).st_mtim); }

}  // namespace

Result<uint64_t> SessionRules::FileVersion(int file) {
  PMUD_ASSIGN(Fd own, Duplicate(file));
  const uint64_t modified_ns = ModifiedNs(own);
  const std::scoped_lock lock(mutex_);
  files_.push_back({std::move(own), modified_ns});
  return uint64_t{files_.size() - 1} << kFileShift;
}

void SessionRules::Upload(const pmud_rule& rule) {
  const size_t file = rule.key >> kKeyShift >> kFileShift;
  const std::scoped_lock lock(mutex_);
  if (file >= files_.size()) return;
  files_[file].rules.push_back(rule);
  frame_limit_ = std::max<uint32_t>(frame_limit_, rule.frame + 1);
  ++count_;
}

void SessionRules::UploadPython(uint32_t number, const pmud_python& python) {
  const std::scoped_lock lock(mutex_);
  files_[python.file_version >> kFileShift].python = {.number_plus_one = number + 1,
                                                      .file = python};
  ++count_;
}

void SessionRules::SetPythonEpoch(uint32_t epoch) {
  if (python_epoch_.exchange(epoch) != epoch) ++count_;
}

// A file that has been written to may have other code, so its rules are not used any more.
std::vector<ProcessRules::Code> ProcessRules::FindCode(const std::vector<Mapping>& mappings) const {
  std::vector<Code> found;
  for (size_t index = 0; index < session_.files_.size(); ++index) {
    const SessionRules::File& file = session_.files_[index];
    if (ModifiedNs(file.fd) != file.modified_ns) continue;
    for (const Mapping& mapping : CodeMappingsOf(file.fd.get(), mappings))
      found.push_back({index, mapping.start, mapping.end, mapping.file_offset});
  }
  return found;
}

void ProcessRules::Update(const std::vector<Mapping>& mappings) {
  const std::scoped_lock lock(session_.mutex_);
  known_count_ = session_.count();
  const std::vector<Code> mapped = FindCode(mappings);
  UpdatePython(mapped);
  std::erase_if(rule_counts_, [&](const auto& code_and_count) {
    const bool is_gone = std::ranges::count(mapped, code_and_count.first) == 0;
    if (is_gone) Withdraw(code_and_count.first);
    return is_gone;
  });
  for (const Code& code : mapped) {
    const std::vector<pmud_rule>& rules = session_.files_[code.file].rules;
    for (size_t& next = rule_counts_[code]; next < rules.size(); ++next) Add(code, rules[next]);
  }
}

void ProcessRules::UpdatePython(const std::vector<Code>& mapped) {
  std::atomic_ref(control_.python_epoch) = session_.python_epoch_.load();
  pmud_loaded_python found{};
  for (const Code& code : mapped) {
    const pmud_loaded_python& python = session_.files_[code.file].python;
    const uint64_t distance = python.file.loop_offset - code.file_offset;
    if (python.number_plus_one == 0 || distance >= code.end - code.start) continue;
    found = python;
    found.bias = code.start + distance - python.file.loop_address;
    // A program that is Python itself may load another as a library, and will not run that one.
    break;
  }
  if (found.number_plus_one == python_.number_plus_one && found.bias == python_.bias) return;
  python_ = found;
  std::atomic_ref(control_.python.number_plus_one) = 0;
  control_.python.bias = found.bias;
  control_.python.file = found.file;
  std::atomic_ref(control_.python.number_plus_one) = found.number_plus_one;
}

// A rule for which there is no room is left out, and stacks that need it are copied.
void ProcessRules::Add(const Code& code, pmud_rule rule) {
  const uint64_t kind = KindInKey(rule.key);
  const uint64_t distance = OffsetInKey(rule.key) - code.file_offset;
  // A return address may lie just past the end of its caller's mapping.
  const uint64_t inside_function = kind == PMUD_PC_RETURN_ADDRESS ? distance - 1 : distance;
  if (inside_function >= code.end - code.start) return;

  const uint64_t key = pmud_rule_key(0, code.start + distance, kind);
  for (uint32_t attempt = 0; attempt < PMUD_RULE_TRIES; ++attempt) {
    const uint32_t slot = pmud_rule_slot(key, attempt);
    const bool was_free = code_of_slot_.emplace(slot, code.start).second;
    if (!was_free) continue;
    rule.key = 0;
    table_[slot] = rule;
    std::atomic_ref(table_[slot].key) = key;
    return;
  }
}

void ProcessRules::Withdraw(const Code& code) {
  boost::unordered::erase_if(code_of_slot_, [&](const auto& slot_and_start) {
    if (slot_and_start.second != code.start) return false;
    std::atomic_ref(table_[slot_and_start.first].key) = 0;
    return true;
  });
  std::atomic_ref(control_.rules_version) = ++version_;
}

}  // namespace pmud
