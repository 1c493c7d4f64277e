#include "client/terminal/rescue.h"

#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

namespace pmud {
namespace {

constexpr std::array kHarmlessSignals{SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN,
                                      SIGTTOU, SIGURG,  SIGWINCH};

// A signal handler can reach only globals, and may not call ncurses.
struct RescuePlan {
  int terminal = -1;
  termios modes{};
  std::string sequences;
} rescue_plan;

void RescueAndDie(int number) {
  tcsetattr(rescue_plan.terminal, TCSANOW, &rescue_plan.modes);
  const std::string& sequences = rescue_plan.sequences;
  [[maybe_unused]] const ssize_t written =
      write(rescue_plan.terminal, sequences.data(), sequences.size());
  // SA_RESETHAND has brought back the default action.
  (void)raise(number);
}

}  // namespace

TerminalRescue::TerminalRescue(int terminal, std::string sequences) {
  rescue_plan = {.terminal = terminal, .sequences = std::move(sequences)};
  tcgetattr(terminal, &rescue_plan.modes);
  struct sigaction rescue {};
  rescue.sa_handler = RescueAndDie;
  rescue.sa_flags = SA_RESETHAND;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction present {};
    const int asked = sigaction(number, nullptr, &present);
    const bool is_harmless = std::ranges::count(kHarmlessSignals, number) > 0;
    if (asked != 0 || present.sa_handler != SIG_DFL || is_harmless) continue;
    const int changed = sigaction(number, &rescue, nullptr);
    if (changed == 0) caught_signals_.push_back(number);
  }
}

TerminalRescue::~TerminalRescue() {
  for (const int number : caught_signals_) (void)std::signal(number, SIG_DFL);
}

}  // namespace pmud
