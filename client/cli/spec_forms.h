// Reads the SPECs of a command line. Those in the form of another tool are put into pmud's own:
//
//   uprobe:./prog:f, u:./prog:f          ./prog:f
//   uretprobe:./prog:f, ./prog:f%return  ./prog:f, with -r
//   usdt:./prog:app:start                ./prog:usdt:app:start
//   probe_libc:malloc                    libc:malloc
//   sdt_app:start                        usdt:app:start
#pragma once

#include <string>

#include "client/cli/syntax/arguments.h"
#include "common/result.h"

namespace pmud {

struct OwnSpecs {
  std::vector<std::string> specs;
  // Whether any of them asked for returns.
  bool returns = false;
  // Whether any of them took its FILE from -x.
  bool uses_file_option = false;
};

// Fails for one that is no SPEC in any form, or that lacks a FILE when there is no target.
Result<OwnSpecs> ToOwnSpecs(const std::vector<std::string>& typed, const Arguments& arguments);

}  // namespace pmud
