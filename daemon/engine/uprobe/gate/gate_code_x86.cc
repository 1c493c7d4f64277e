#include "daemon/engine/uprobe/gate/gate_code.h"

namespace pmud {

std::string_view EmptyGateFunction() {
  using namespace std::string_view_literals;
  return "\xeb\x00"  // jmp to the next instruction
         "\xc3"sv;   // ret
}

}  // namespace pmud
