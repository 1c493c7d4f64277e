// Reads bytes as a recording, and shows it in every format. A checksum would stop every mutation,
// so unless the input begins with a preamble it is taken for batches, each after a 16-bit length,
// and each is made into a packet here.
#include <sys/mman.h>

#include "client/commands/commands.h"
#include "client/formats/formats.h"
#include "common/bytes.h"
#include "common/os/fd.h"
#include "trace/container.h"

namespace pmud {
namespace {

std::string AsRecording(std::string_view input) {
  std::string bytes = MakePreamble();
  std::string packet;
  for (uint32_t sequence = 0; input.size() >= sizeof(uint16_t); ++sequence) {
    const std::string_view content = input.substr(sizeof(uint16_t), Load<uint16_t>(input.data()));
    input.remove_prefix(sizeof(uint16_t) + content.size());
    // One that is malformed leaves a gap.
    pb::Batch batch;
    if (batch.ParseFromArray(content.data(), static_cast<int>(content.size())) &&
        PacketWriter(sequence).Write(batch, packet).ok()) {
      bytes += packet;
    }
  }
  return bytes;
}

// The input's last byte chooses the command and its options, and with its length the format.
constexpr uint8_t kTwoRecordings = 8;
constexpr uint8_t kWithKeys = 16;
constexpr uint8_t kFirstFilter = 32;
constexpr uint8_t kSecondFilter = 64;
constexpr uint8_t kInfoOrDiff = 128;

void Show(const std::string& path, uint8_t choice, size_t length) {
  const auto has = [choice](uint8_t bit) { return (choice & bit) != 0; };
  const bool is_diff = has(kInfoOrDiff) && has(kTwoRecordings);
  PlaybackOptions options;
  ViewOptions& view = options.view;
  const FormatRow& row = AllFormats()[(choice + length) % AllFormats().size()];
  if (!is_diff || row.write_diff != nullptr) view.format = row.format;
  view.totals = view.format.shows_only_totals();
  if (has(kWithKeys) && !view.format.shows_only_hits()) {
    view.totals = true;
    view.by = {.stack = true, .caller = true, .comm = true, .values = {"size"}};
    view.sum = "size";
    view.slowest = 2;
  }
  if (has(kFirstFilter)) options.selection.filter = R"(size[1] / cpu > 3 || size ~ "a*")";
  if (has(kSecondFilter)) options.selection.filter = "size > 1.5 || duration > 5";

  const std::string output = "/dev/null";
  const std::vector<std::string> paths(has(kTwoRecordings) ? 2 : 1, path);
  if (is_diff) {
    std::vector<std::string> rules;
    if (has(kSecondFilter)) rules = {"p50 > +10%", "calls < -5%"};
    (void)RunCommand(DiffCommand{path, path, options, rules, output});
  } else if (has(kInfoOrDiff)) {
    (void)RunCommand(InfoCommand{paths, view.format.is_json(), output});
  } else {
    (void)RunCommand(ReplayCommand{paths, options, output});
  }
}

}  // namespace
}  // namespace pmud

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const std::string_view input(reinterpret_cast<const char*>(data), size - 1);
  const pmud::Fd file(memfd_create("recording", 0));
  if (pmud::WriteAll(file.get(), input.starts_with(pmud::kRecordingMagic)
                                     ? std::string(input)
                                     : pmud::AsRecording(input))
          .ok())
    pmud::Show(pmud::PathToDescriptor(file.get()), data[size - 1], size);
  return 0;
}
