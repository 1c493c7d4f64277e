// Reads bytes as a recording, and shows it in every format. A checksum would stop every mutation,
// so unless the input begins with a preamble it is taken for batches, each after a 16-bit length,
// and is framed here.
#include <sys/mman.h>

#include "client/commands/commands.h"
#include "client/formats/formats.h"
#include "common/bytes.h"
#include "common/os/fd.h"
#include "trace/container.h"

namespace pmud {
namespace {

std::string Framed(std::string_view input) {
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

void Show(const std::string& path, uint8_t choice) {
  Options options{.command = Command::kReplay, .output = "/dev/null"};
  options.replay.recordings.assign((choice & 8) != 0 ? 2 : 1, path);
  ViewOptions& view = options.view;
  const bool is_diff = (choice & 136) == 136;
  const FormatRow& row = AllFormats()[(choice & 7) % AllFormats().size()];
  if (!is_diff || row.write_diff != nullptr) view.format = row.format;
  view.totals = view.format.shows_only_totals();
  if ((choice & 16) != 0 && !view.format.shows_only_hits()) {
    view.totals = view.by.stack = view.by.caller = view.by.comm = true;
    view.by.values = {"size"};
    view.sum = "size";
    view.slowest = 2;
  }
  if ((choice & 32) != 0) options.filter = R"(size[1] / cpu > 3 || size ~ "a*")";
  if ((choice & 64) != 0) options.filter = "size > 1.5 || duration > 5";
  options.replay.info = (choice & 128) != 0 && (choice & 8) == 0;
  (void)(is_diff ? Diff : Replay)(options);
}

}  // namespace
}  // namespace pmud

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const std::string_view input(reinterpret_cast<const char*>(data), size - 1);
  const pmud::Fd file(memfd_create("recording", 0));
  if (pmud::WriteAll(file.get(), input.starts_with(pmud::kRecordingMagic) ? std::string(input)
                                                                          : pmud::Framed(input))
          .ok())
    pmud::Show(pmud::PathToDescriptor(file.get()), data[size - 1]);
  return 0;
}
