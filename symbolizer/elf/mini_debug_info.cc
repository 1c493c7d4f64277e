#include "symbolizer/elf/mini_debug_info.h"

#include <libelf.h>
#include <lzma.h>
#include <sys/mman.h>

#include <array>

namespace pmud {

std::optional<ElfFile> OpenMiniDebugInfo(const ElfFile& file) {
  constexpr uint64_t kMaxBytes = uint64_t{256} << 20;
  const Elf_Data* packed = elf_getdata(file.FindSection(".gnu_debugdata"), nullptr);
  lzma_stream stream{};
  if (packed == nullptr || lzma_stream_decoder(&stream, kMaxBytes, 0) != LZMA_OK)
    return std::nullopt;
  const std::unique_ptr<lzma_stream, decltype(&lzma_end)> owner(&stream, lzma_end);
  stream.next_in = static_cast<const uint8_t*>(packed->d_buf);
  stream.avail_in = packed->d_size;

  Fd unpacked(memfd_create("mini-debug-info", MFD_CLOEXEC));
  for (lzma_ret status = LZMA_OK; status != LZMA_STREAM_END;) {
    std::array<char, 65536> buffer{};
    stream.next_out = reinterpret_cast<uint8_t*>(buffer.data());
    stream.avail_out = buffer.size();
    status = lzma_code(&stream, LZMA_FINISH);
    if (status != LZMA_OK && status != LZMA_STREAM_END) return std::nullopt;
    if (stream.total_out > kMaxBytes) return std::nullopt;
    const Result<> written =
        WriteAll(unpacked.get(), {buffer.data(), buffer.size() - stream.avail_out});
    if (!written.ok()) return std::nullopt;
  }
  Result<ElfFile> opened = ElfFile::Open(std::move(unpacked), "", ElfFile::Purpose::kDebugInfo);
  if (!opened.ok()) return std::nullopt;
  return *std::move(opened);
}

}  // namespace pmud
