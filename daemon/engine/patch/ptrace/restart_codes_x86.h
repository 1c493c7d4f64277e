// The kernel's own results for a call that is to be restarted. On x86-64 a tracer sees them.
#pragma once

namespace pmud {

inline constexpr long kFirstRestartCode = 512;       // ERESTARTSYS
inline constexpr long kRestartWithoutHandler = 514;  // ERESTARTNOHAND
inline constexpr long kRestartWithBlock = 516;       // ERESTART_RESTARTBLOCK

}  // namespace pmud
