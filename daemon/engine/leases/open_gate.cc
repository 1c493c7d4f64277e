#include "daemon/engine/leases/open_gate.h"

#include <fcntl.h>
#include <sys/fanotify.h>
#include <unistd.h>

#include <system_error>
#include <vector>

namespace pmud {
namespace {

// Lets the daemon's own threads open the file, or its sessions would wait too.
void AdmitOwnThreads(const std::stop_token& stop, int requests) {
  constexpr int kStopCheckMs = 20;
  // An answer names its request by the number of the descriptor that came with it. Those of the
  // unanswered requests stay open, so that no number is used twice.
  std::vector<Fd> unanswered;
  while (!stop.stop_requested()) {
    if (!IsReadable(requests, kStopCheckMs)) continue;
    fanotify_event_metadata request{};
    if (read(requests, &request, sizeof request) <= 0) continue;
    Fd opened(request.fd);
    if (request.pid == getpid()) {
      const fanotify_response answer{request.fd, FAN_ALLOW};
      if (write(requests, &answer, sizeof answer) >= 0) continue;
    }
    unanswered.push_back(std::move(opened));
  }
}

}  // namespace

Result<std::unique_ptr<OpenGate>> OpenGate::Close(int file) {
  Fd requests(fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC | FAN_NONBLOCK | FAN_UNLIMITED_QUEUE,
                            O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!requests.valid() ||
      fanotify_mark(requests.get(), FAN_MARK_ADD, FAN_OPEN_PERM, file, nullptr) != 0) {
    return FailErrno("cannot use fanotify");
  }
  std::unique_ptr<OpenGate> gate(new OpenGate(std::move(requests)));
  try {
    gate->answering_thread_ = std::jthread(AdmitOwnThreads, gate->requests_.get());
  } catch (const std::system_error& error) {
    return SystemError(error.code().value(), "cannot start a thread");
  }
  return gate;
}

}  // namespace pmud
