// Feeds the same bytes to each parser that takes bytes or text alone.
#include "expr/capture_syntax.h"
#include "expr/expression.h"
#include "symbolizer/names/go_table.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  (void)pmud::ParseFilter(bytes);
  (void)pmud::ParseCapture(bytes);

  const pmud::GoTable table(bytes, 0x401000);
  for (const pmud::GoTable::Function& function : table.functions()) {
    for (const pmud::Address address : {function.start, function.end - 1}) {
      table.FrameAt(address);
      table.LineAt(address);
    }
  }
  return 0;
}
