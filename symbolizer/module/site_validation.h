// Checks sites that another symbolizer has chosen. daemon/session/site_vetting.h says why.
#pragma once

#include "symbolizer/module/module.h"

namespace pmud {

// Those that SiteCheck confirms, that are safe to probe, and whose semaphore
// is a marker's there.
sym::Offsets Vet(Module& module, const sym::Offsets& sites);

}  // namespace pmud
