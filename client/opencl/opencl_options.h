// The options of `pmuclient opencl` that choose what is probed.
#pragma once

#include <string>

namespace pmud {

struct OpenClOptions {
  // A vendor's library to probe in place of the loader. It is empty for the loader.
  std::string library;
  // Whether to probe dlsym too.
  bool lookups = false;
  // Whether to load pmud's OpenCL layer, which reports when each command ran on the device.
  bool device_time = false;
};

}  // namespace pmud
