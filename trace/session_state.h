// The names of a session's states, as `pmuclient sessions`, the daemon's log and its metrics show
// them.
#pragma once

#include <array>
#include <string_view>

#include "proto/control.pb.h"

namespace pmud {

inline std::string_view StateName(pb::SessionInfo::State state) {
  constexpr std::array kNames{"connected", "detached", "ended", "standing"};
  return pb::SessionInfo::State_IsValid(state) ? kNames[state] : "unknown";
}

}  // namespace pmud
