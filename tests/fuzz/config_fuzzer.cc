#include "daemon/config/config.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  (void)pmud::ParseConfig({reinterpret_cast<const char*>(data), size}, "config");
  return 0;
}
