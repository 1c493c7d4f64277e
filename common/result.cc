#include "common/result.h"

#include <system_error>

namespace pmud {

std::string ErrnoText(int code) { return std::generic_category().message(code); }

Error SystemError(int code, std::string_view what) {
  return Error{fmt::format("{}: {}", what, ErrnoText(code)), code};
}

}  // namespace pmud
