// Checks the options about calls and their values (-r, -a, --if, --by, --sum and --trigger), as far
// as that can be done without the traced program.
#pragma once

#include "client/cli/option_values.h"

namespace pmud {

// It also joins the filters into one, and adds a capture for each argument that another option
// names only by its number, as in --by arg0. The numbers and the view must have been read already.
Result<> ReadValueOptions(const Arguments& arguments, OptionValues& values);

}  // namespace pmud
