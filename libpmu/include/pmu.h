// Another name for pmu_utils.h.
#include "pmu_utils.h"
