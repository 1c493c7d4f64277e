// A site that the symbolizer has found for a SPEC, and how it becomes a site of the plan.
#pragma once

#include <memory>

#include "daemon/files/code_file.h"
#include "daemon/plan/instrumentation.h"
#include "proto/symbolizer.pb.h"

namespace pmud {

struct FoundSite {
  std::shared_ptr<CodeFile> file;
  sym::Site site;
  // It is empty unless the function's exits were asked for.
  sym::Body body;
};

// The result does nothing yet. The caller says what is to happen there.
inline ProbeSite SiteFor(const CodeFile& file, const sym::Site& site) {
  return {.file = file.fd(),
          .offset = site.offset(),
          .semaphore = site.semaphore(),
          .action = {.probe_cost = PMUD_TRAP + (site.is_stepped() ? PMUD_STEP : 0),
                     .is_go = static_cast<uint8_t>(site.is_go()),
                     .moved_by = site.moved_by(),
                     .stack_growth = site.stack_growth()}};
}

// A descriptor, and an offset in its file.
using FileAndOffset = std::pair<int, uint64_t>;

// Where the SPEC has put the site. Its probe may have moved on from there, to a cheaper
// instruction.
inline FileAndOffset NamedLocationOf(const ProbeSite& site) {
  return {site.file, site.offset - site.action.moved_by};
}

}  // namespace pmud
