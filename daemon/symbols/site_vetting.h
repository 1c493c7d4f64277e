// Gets a second opinion on the sites of a caller who is not root.
//
// A probe in the middle of an instruction makes a program run other code, and a confined caller's
// probes may be in a setuid program for a moment before they are removed. Such a caller can supply
// debug files, which may lie, or may have subverted the symbolizer that chose the sites. So each
// file's sites are checked by a new symbolizer that sees that file and nothing else.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "common/result.h"
#include "daemon/access/rights.h"
#include "daemon/async/task.h"

namespace pmud {

struct SiteToVet {
  // Both are offsets in the file. The semaphore is 0 if the site has none.
  uint64_t instruction = 0;
  uint64_t semaphore = 0;

  auto operator<=>(const SiteToVet&) const = default;
};

// The key is a file's descriptor.
using SitesByFile = std::map<int, std::set<SiteToVet>>;

Task<Result<>> VetSitesByFile(SitesByFile sites, const Rights& rights);

// Takes any sites that have a `file`, an `offset` and a `semaphore`. Root's pass unchecked.
template <typename Site>
Task<Result<>> VetSites(const std::vector<Site>& sites, const Rights& rights) {
  SitesByFile by_file;
  if (rights.is_confined()) {
    for (const Site& site : sites) by_file[site.file].insert({site.offset, site.semaphore});
  }
  return VetSitesByFile(std::move(by_file), rights);
}

}  // namespace pmud
