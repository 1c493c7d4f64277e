#include "common/os/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

namespace pmud {

Result<Signals> Signals::Catch(std::initializer_list<int> numbers, UnderNohup under_nohup) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  // Linux queues a blocked signal even if it is ignored, so to ignore it, it must stay unblocked.
  struct sigaction on_hangup {};
  sigaction(SIGHUP, nullptr, &on_hangup);
  const bool is_under_nohup = on_hangup.sa_handler == SIG_IGN;
  if (is_under_nohup && under_nohup == UnderNohup::kIgnoreSighup) sigdelset(&set, SIGHUP);

  Fd fd(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd.valid()) return FailErrno("cannot catch signals");
  sigaddset(&set, SIGPIPE);
  sigaddset(&set, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  return Signals(std::move(fd));
}

std::optional<Signal> Signals::Take() const {
  signalfd_siginfo info{};
  if (read(fd(), &info, sizeof info) != sizeof info) return std::nullopt;
  return Signal{.number = static_cast<int>(info.ssi_signo),
                .is_from_process = info.ssi_code != SI_KERNEL};
}

}  // namespace pmud
