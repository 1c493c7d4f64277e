// The events that a processor's maker names, such as INST_RETIRED:ANY_P, through libpfm4.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/threads/counter_event.h"

namespace pmud {

std::optional<CounterEvent> FindVendorEvent(const std::string& name);

// Those of this processor's cores, whether or not it lets them be counted.
std::vector<KnownEvent> VendorEvents();

}  // namespace pmud
