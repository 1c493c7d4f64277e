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
      end_finder_(scanner_),
      decoder_(*this) {}

Result<std::unique_ptr<Recording>> Recording::Open(const std::string& path) {
  const bool is_stdin = path == "-";
  Fd file(is_stdin ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file.valid() || fstat(file.get(), &status) != 0)
    return Fail("cannot open {}: {}. Check the path.", path, ErrnoText(errno));
  if (isatty(file.get()) == 1)
    return Fail("a terminal is no recording. Pipe one in, or name a file.");
  std::unique_ptr<Recording> self(new Recording(is_stdin ? "standard input" : path, std::move(file),
                                                S_ISREG(status.st_mode) ? status.st_size : 0));
  PMUD_ASSIGN(self->version_, self->scanner_.ReadPreamble().Context(self->name_));
  while (!self->header_ && self->NextPacket()) continue;
  return self;
}

const Sample* Recording::Next() {
  const Sample* sample = is_loaded_ ? decoder_.Next() : nullptr;
  if (sample == nullptr || sample->call.ending != pb::ENDING_PENDING || sample->call.age_ns)
    return sample;
  const std::optional<uint64_t> end_ns = end_finder_.pending_until_ns();
  if (!end_ns || *end_ns < sample->time_ns) return sample;
  aged_ = *sample;
  aged_.call.age_ns = *end_ns - sample->time_ns;
  return &aged_;
}

void Recording::FinishPacket() {
  if (std::exchange(is_loaded_, false)) decoder_.FinishPacket();
}

std::vector<std::string> Recording::TakeNotices() {
  FinishPacket();
  return std::exchange(notices_, {});
}

bool Recording::NextPacket() {
  FinishPacket();
  if (has_ended_) return false;
  PacketScanner::Found found = end_finder_.NextPacket();
  std::optional<PacketScanner::Damage> damage = found.damage;
  const auto note = [&](const char* cause) {
    damage = damage.value_or(PacketScanner::Damage{found.offset, cause});
  };
  // One that stands twice, or that was left on the disk by an earlier file.
  while (!found.frame.empty() && !summary_ && SequenceOf(found.frame) < decoder_.next_sequence()) {
    note("a frame is out of order");
    found = end_finder_.NextPacket();
  }
  if (summary_ && (damage || !found.frame.empty())) {
    damage = {damage ? damage->offset : found.offset,
              "more follows its end, as if two recordings were joined"};
  }
  if (summary_ || found.frame.empty()) {
    if (!summary_) note("it ends before the trace does");
    if (damage) NoteDamage(*damage, std::nullopt);
    has_ended_ = true;
    return false;
  }

  if (SequenceOf(found.frame) != decoder_.next_sequence()) {
    note("a frame is missing");
    decoder_.SkipTo(SequenceOf(found.frame));
  }
  if (damage) NoteDamage(*damage, found.offset);
  // Accidents do not keep a checksum right, so the rest is not worth trying.
  const Result<> loaded = decoder_.Load(found.frame);
  if (!loaded.ok()) NoteDamage({found.offset, loaded.error().message}, std::nullopt);
  if (loaded.ok()) end_finder_.Consider(decoder_.batch());
  has_ended_ = !loaded.ok();
  return is_loaded_ = loaded.ok();
}

void Recording::NoteDamage(const PacketScanner::Damage& damage, std::optional<uint64_t> resumed) {
  constexpr size_t kMaxNamed = 10;
  if (++damaged_places_ > kMaxNamed) return;
  damage_.push_back(fmt::format("{} is damaged at byte {}: {}. {}", name_, damage.offset,
                                damage.cause,
                                resumed ? fmt::format("It goes on at byte {}.", *resumed)
                                        : "All that is intact before it was read."));
}

std::vector<std::string> Recording::DamageReport() const {
  std::vector<std::string> lines = damage_;
  if (damaged_places_ > damage_.size())
    lines.push_back(
        fmt::format("{} is damaged in {} in all.", name_, Counted(damaged_places_, "place")));
  if (!header_)
    lines.push_back(fmt::format("{} has no intact header, so nothing of it can be shown.", name_));
  return lines;
}

}  // namespace pmud
