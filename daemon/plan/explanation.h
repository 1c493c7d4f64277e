// Describes a planned probe for `pmuclient explain`: where it is, and how its returns are caught.
#pragma once

#include "proto/control.pb.h"
#include "proto/symbolizer.pb.h"

namespace pmud {

// `body` is null unless the site is a function whose own exits would be probed.
pb::ExplainedProbe ExplainProbe(const pb::Probe& probe, const pb::Spec& spec, const sym::Site& site,
                                const sym::Body* body);

}  // namespace pmud
