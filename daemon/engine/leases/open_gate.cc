#include "daemon/engine/leases/open_gate.h"

#include <fcntl.h>
#include <sys/fanotify.h>
#include <unistd.h>

#include <system_error>
#include <vector>

namespace pmud {
namespace {

// The daemon's own threads pass, or its sessions would wait too.
void AdmitOwnThreads(const std::stop_token& stop, int requests) {
  constexpr int kLookEveryMs = 20;
  // An answer names its request by this descriptor, so no number may be used twice.
  std::vector<Fd> waiting;
  while (!stop.stop_requested()) {
    fanotify_event_metadata request{};
    if (!IsReadable(requests, kLookEveryMs) || read(requests, &request, sizeof request) <= 0)
      continue;
    Fd opened(request.fd);
    const fanotify_response answer{request.fd, FAN_ALLOW};
    if (request.pid != getpid() || write(requests, &answer, sizeof answer) < 0)
      waiting.push_back(std::move(opened));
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
    gate->doorman_ = std::jthread(AdmitOwnThreads, gate->requests_.get());
  } catch (const std::system_error& error) {
    return SystemError(error.code().value(), "cannot start a thread");
  }
  return gate;
}

}  // namespace pmud
