#include "daemon/engine/uprobe/gate/gate_code.h"

namespace pmud {

std::string_view EmptyGateFunction() {
  using namespace std::string_view_literals;
  return "\x01\x00\x00\x14"     // b to the next instruction
         "\xc0\x03\x5f\xd6"sv;  // ret
}

}  // namespace pmud
