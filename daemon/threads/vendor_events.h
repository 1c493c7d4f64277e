// Looks up the events that a processor's maker names, such as INST_RETIRED:ANY_P, in libpfm4.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/threads/counter_event.h"

namespace pmud {

std::optional<CounterEvent> FindVendorEvent(const std::string& name);

// Returns the events of this processor's cores, whether or not this machine lets them be counted.
std::vector<KnownEvent> VendorEvents();

}  // namespace pmud
