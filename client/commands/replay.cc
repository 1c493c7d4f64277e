#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/commands/commands.h"
#include "client/views/view.h"
#include "common/trace/decoder.h"

namespace pmud {
namespace {

Result<Fd> OpenRecording(const Options& options) {
  Fd file(options.recording == "-" ? dup(STDIN_FILENO)
                                   : open(options.recording.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid())
    return Fail("cannot open {}: {}. Check the path.", options.recording, ErrnoText(errno));
  struct stat input {};
  struct stat output {};
  if (fstat(file.get(), &input) == 0 && S_ISREG(input.st_mode) &&
      stat(options.output.c_str(), &output) == 0 && input.st_dev == output.st_dev &&
      input.st_ino == output.st_ino) {
    return Fail("-o {} would overwrite the recording. Choose another file.", options.output);
  }
  return file;
}

// Makes `bytes` as long as `size`, or as long as the input allows.
Result<> ReadUpTo(int fd, size_t size, std::string& bytes) {
  size_t filled = bytes.size();
  bytes.resize(size);
  while (filled < size) {
    PMUD_ASSIGN(const size_t count, ReadSome(fd, &bytes[filled], size - filled));
    if (count == 0) break;
    filled += count;
  }
  bytes.resize(filled);
  return Ok{};
}

// Leaves `frame` empty at the end of the input.
Result<> DecodeNextFrame(int fd, TraceDecoder& decoder, std::string& frame) {
  frame.clear();
  PMUD_TRY(ReadUpTo(fd, kFrameHeaderBytes, frame));
  if (frame.empty())
    return decoder.has_summary() ? Result<>(Ok{}) : Fail("it ends before the trace does");
  PMUD_ASSIGN(const size_t size, FrameSize(frame));
  PMUD_TRY(ReadUpTo(fd, size, frame));
  return decoder.Decode(frame);
}

}  // namespace

Result<int> Replay(const Options& options) {
  PMUD_ASSIGN(const Fd file, OpenRecording(options));
  std::string frame;
  PMUD_TRY(ReadUpTo(file.get(), kPreambleBytes, frame).Context(options.recording));
  PMUD_TRY(CheckPreamble(frame).Context(options.recording));

  PMUD_ASSIGN(Output output, Output::Open(options.output));
  const std::unique_ptr<View> view = MakeView(options.view, output);
  TraceDecoder decoder(*view);
  for (uint64_t position = 0; !frame.empty();) {
    position += frame.size();
    const Result<> decoded = DecodeNextFrame(file.get(), decoder, frame);
    if (!decoded.ok() && decoder.has_header() && !decoder.has_summary()) view->EndWithoutSummary();
    PMUD_TRY(output.Flush());
    if (!decoded.ok()) {
      Say(fmt::format("{} is damaged at byte {}: {}. All before that was shown.", options.recording,
                      position, decoded.error().message));
      return kExitDamaged;
    }
  }
  return 0;
}

}  // namespace pmud
