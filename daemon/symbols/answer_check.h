// The symbolizer parses files that anyone may have written, so one of them may have subverted it.
// Its answers are therefore untrusted input to a root process. SymbolizerClient passes each answer
// through here, so that the rest of the daemon can rely on its counts and sizes.
//
// Two things cannot be judged from the answer alone. Whether a site is really the start of an
// instruction takes a second symbolizer (site_vetting.h). An unwind rule is a small program, so
// StackWalk checks each register number and address as it runs the rule.
#pragma once

#include "common/result.h"
#include "proto/symbolizer.pb.h"

namespace pmud {

// Fails if the answer cannot be used. Otherwise it cuts or drops what is too long or was not asked
// for. Afterwards these hold:
//
//   bodies        There is one for each offset that was asked about, and each exit's kind is valid.
//   descriptions  There are no more than were asked for, and each has a bounded size.
//   exported      Each name is one that was asked about.
Result<> ValidateAnswer(const sym::Question& question, sym::Answer& answer);

// Cuts the strings that the daemon keeps from the loading of a file.
void ValidateLoaded(sym::Loaded& loaded);

}  // namespace pmud
