// Plays a patched target that writes what it likes to the memory that it shares with the daemon.
#include "tests/unit/scribbled_rings.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  pmud::test::ScribbledRings rings(data[0]);
  rings.Run({reinterpret_cast<const char*>(data) + 1, size - 1});
  return 0;
}
