#include "containers/runtimes/runtime_socket.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "common/clock.h"
#include "common/os/unix_socket.h"

namespace pmud {
namespace {

constexpr uint64_t kRuntimePatienceSeconds = 5;

}  // namespace

std::vector<std::string> RuntimeSockets(const char* variable,
                                        const std::vector<std::string>& usual_paths) {
  constexpr std::string_view kScheme = "unix://";
  const char* value = std::getenv(variable);
  std::string_view named = value != nullptr ? value : "";
  if (named.starts_with(kScheme)) named.remove_prefix(kScheme.size());
  if (named.starts_with('/')) return {std::string(named)};

  std::vector<std::string> paths = usual_paths;
  std::erase_if(paths, [](const std::string& path) { return access(path.c_str(), F_OK) != 0; });
  return paths;
}

RuntimeSocket::RuntimeSocket(Fd socket)
    : socket_(std::move(socket)), deadline_ns_(NowNs() + kRuntimePatienceSeconds * kNsPerSecond) {}

// The socket does not block, because connect would wait for ever on a runtime that is stuck.
Result<RuntimeSocket> RuntimeSocket::Connect(const std::string& path) {
  PMUD_ASSIGN(Fd connection, ConnectTo(path, SOCK_NONBLOCK));
  return RuntimeSocket(std::move(connection));
}

// Our requests are far smaller than the socket's buffer.
Result<> RuntimeSocket::Send(std::string_view bytes) {
  if (send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) != std::ssize(bytes))
    return FailErrno("cannot send");
  return Ok{};
}

Result<std::string> RuntimeSocket::Receive() {
  const uint64_t left_ns = deadline_ns_ - std::min(deadline_ns_, NowNs());
  if (left_ns == 0 || !IsReadable(socket_.get(), static_cast<int>(left_ns / kNsPerMs)))
    return Fail("no answer within {} s", kRuntimePatienceSeconds);
  constexpr size_t kChunkBytes = size_t{64} << 10;
  std::string chunk(kChunkBytes, '\0');
  PMUD_ASSIGN(const size_t size, ReadSome(socket_.get(), chunk.data(), chunk.size()));
  received_bytes_ += size;
  if (received_bytes_ > kMaxRuntimeAnswerBytes)
    return Fail("the answer is over the limit of {} MiB", kMaxRuntimeAnswerBytes >> 20);
  chunk.resize(size);
  return chunk;
}

}  // namespace pmud
