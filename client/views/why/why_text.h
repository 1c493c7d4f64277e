// Writes where the time of some calls went, for a person: the headline, the parts of the time, the
// longest waits with their wakers, and where it ran.
#pragma once

#include <string>
#include <string_view>

#include "client/output/output.h"
#include "client/views/why/why_subject.h"

namespace pmud {

// Each line begins with `indent` and ends with a line end.
std::string WhyText(const Why& why, const WhySubject& subject, std::string_view indent,
                    const Output& output);

}  // namespace pmud
