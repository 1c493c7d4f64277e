// Restores the terminal if a signal ends the process while a Screen has it, as Ctrl-\ or a crash
// does. The signal then takes its usual course.
#pragma once

#include <string>
#include <vector>

namespace pmud {

class TerminalRescue {
 public:
  // The terminal will get the modes that it has now, and then the sequences.
  TerminalRescue(int terminal, std::string sequences);
  TerminalRescue(const TerminalRescue&) = delete;
  ~TerminalRescue();

 private:
  std::vector<int> caught_signals_;
};

}  // namespace pmud
