#include "daemon/engine/patch/process/gone_frames.h"

namespace pmud {

// A stack that has been unmapped does not hold the return address either.
bool GoneFrames::IsReturnAddressGone(const pmud_agent_call& first, uint64_t frame_address) {
  const std::string word = stacks_.Read(frame_address, sizeof(uint64_t));
  return word.size() < sizeof(uint64_t) ||
         pmud_agent_frame_is_gone(&first, Load<uint64_t>(word.data())) != 0;
}

}  // namespace pmud
