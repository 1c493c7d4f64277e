#include "client/replay/reading/recording.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/text.h"

namespace pmud {

Recording::Recording(std::string name, Fd file, uint64_t bytes)
    : name_(std::move(name)),
      file_(std::move(file)),
      bytes_(bytes),
      scanner_(file_.get()),
      lookahead_(scanner_),
      decoder_(*this) {}

Result<std::unique_ptr<Recording>> Recording::Open(const std::string& path) {
  const bool is_stdin = path == "-";
  Fd file(is_stdin ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file.valid() || fstat(file.get(), &status) != 0)
    return Fail("cannot open {}: {}. Check the path.", path, ErrnoText(errno));
  if (isatty(file.get()) == 1)
    return Fail("a terminal is no recording. Pipe one in, or name a file.");
  const std::string name = is_stdin ? "standard input" : path;
  const uint64_t bytes = S_ISREG(status.st_mode) ? status.st_size : 0;
  std::unique_ptr<Recording> self(new Recording(name, std::move(file), bytes));
  PMUD_ASSIGN(self->version_, self->scanner_.ReadPreamble().Context(self->name_));
  while (!self->header_ && !self->has_ended_) self->NextPacket();
  return self;
}

const Sample* Recording::Next() {
  if (!is_loaded_) return nullptr;
  const Sample* sample = decoder_.Next();
  if (sample == nullptr) return nullptr;
  const bool lacks_age = sample->call.ending == pb::ENDING_PENDING && !sample->call.age_ns;
  if (!lacks_age) return sample;
  const std::optional<uint64_t> end_ns = lookahead_.pending_until_ns();
  if (!end_ns || *end_ns < sample->time_ns) return sample;
  sample_with_age_ = *sample;
  sample_with_age_.call.age_ns = *end_ns - sample->time_ns;
  return &sample_with_age_;
}

void Recording::FinishPacket() {
  if (!is_loaded_) return;
  is_loaded_ = false;
  decoder_.FinishPacket();
}

std::vector<std::string> Recording::TakeNotices() {
  FinishPacket();
  return std::exchange(notices_, {});
}

std::optional<pb::Progress> Recording::TakeProgress() {
  FinishPacket();
  return std::exchange(progress_, std::nullopt);
}

bool Recording::NextPacket() {
  FinishPacket();
  if (has_ended_) return false;
  PacketScanner::Found found = FindPacketInOrder();
  if (summary_ || found.packet.empty()) {
    NoteEndOfFile(found);
    has_ended_ = true;
    return false;
  }
  const Result<> loaded = Load(found);
  if (!loaded.ok()) {
    // Its checksum was right, so this is no accident, and the rest is not worth trying.
    NoteDamage({found.offset, loaded.error().message}, std::nullopt);
    has_ended_ = true;
    return false;
  }
  is_loaded_ = true;
  return true;
}

// Skips each packet that stands twice, or that an earlier file left on the disk. The result has the
// first damage that was met on the way.
PacketScanner::Found Recording::FindPacketInOrder() {
  PacketScanner::Found found = lookahead_.NextPacket();
  std::optional<PacketScanner::Damage> first_damage = found.damage;
  while (!found.packet.empty() && !summary_ &&
         SequenceOf(found.packet) < decoder_.next_sequence()) {
    if (!first_damage) first_damage = {found.offset, "a packet is out of order"};
    found = lookahead_.NextPacket();
  }
  found.damage = std::move(first_damage);
  return found;
}

// A whole file ends right after its summary. `found` is what came in place of a further packet.
void Recording::NoteEndOfFile(const PacketScanner::Found& found) {
  if (!summary_) {
    const PacketScanner::Damage cut_short{found.offset, "it ends before the trace does"};
    NoteDamage(found.damage.value_or(cut_short), std::nullopt);
  } else if (found.damage || !found.packet.empty()) {
    const uint64_t offset = found.damage ? found.damage->offset : found.offset;
    NoteDamage({offset, "more follows its end, as if two recordings were joined"}, std::nullopt);
  }
}

Result<> Recording::Load(PacketScanner::Found& found) {
  const uint32_t sequence = SequenceOf(found.packet);
  if (sequence != decoder_.next_sequence()) {
    if (!found.damage) found.damage = {found.offset, "a packet is missing"};
    decoder_.SkipTo(sequence);
  }
  if (found.damage) NoteDamage(*found.damage, found.offset);
  PMUD_TRY(decoder_.Load(found.packet));
  lookahead_.Consider(decoder_.batch());
  return Ok{};
}

void Recording::NoteDamage(const PacketScanner::Damage& damage,
                           std::optional<uint64_t> resumed_at) {
  constexpr size_t kMaxLines = 10;
  ++damage_count_;
  if (damage_count_ > kMaxLines) return;
  const std::string outcome = resumed_at ? fmt::format("It goes on at byte {}.", *resumed_at)
                                         : "All that is intact before it was read.";
  damage_lines_.push_back(
      fmt::format("{} is damaged at byte {}: {}. {}", name_, damage.offset, damage.cause, outcome));
}

std::vector<std::string> Recording::DamageReport() const {
  std::vector<std::string> lines = damage_lines_;
  if (damage_count_ > damage_lines_.size())
    lines.push_back(
        fmt::format("{} is damaged in {} in all.", name_, Counted(damage_count_, "place")));
  if (!header_)
    lines.push_back(fmt::format("{} has no intact header, so nothing of it can be shown.", name_));
  return lines;
}

}  // namespace pmud
