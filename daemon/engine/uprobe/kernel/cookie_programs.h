// Gives each probe a cookie on a kernel whose links have none, as before Linux 5.15.
//
// Each probe gets a program of its own, of a few instructions. It leaves its cookie where the real
// program looks for it, and goes on to that one with a tail call. So the verifier still checks the
// real program only once. bpf/fallback/cookies.h is the other side.
#pragma once

#include <cstdint>
#include <memory>

#include "common/os/fd.h"
#include "common/result.h"

namespace pmud {

class CookiePrograms {
 public:
  // `cookie_map` is the session's passed_cookies.
  static Result<std::shared_ptr<CookiePrograms>> LeadingTo(int program, int cookie_map);

  // The result reaches the real program only for as long as this object lives.
  Result<Fd> Load(uint64_t cookie) const;

 private:
  CookiePrograms(Fd destination, int cookie_map)
      : destination_(std::move(destination)), cookie_map_(cookie_map) {}

  // An array with the real program. The kernel empties it when its last descriptor is closed.
  const Fd destination_;
  const int cookie_map_;
};

}  // namespace pmud
