// Compiles a request's captures and filter for each site:
//
//   PMUD_ASSIGN(const ValueCompiler compiler, ValueCompiler::For(wanted));
//   PMUD_TRY(compiler.Compile(place, site));
#pragma once

#include <optional>
#include <vector>

#include "expr/capture_syntax.h"
#include "proto/symbolizer.pb.h"
#include "symbolizer/values/locations/site.h"

namespace pmud {

class ValueCompiler {
 public:
  // `wanted` must outlive it.
  static Result<ValueCompiler> For(const sym::Wanted& wanted);

  // If not, sites need no fields, and so no debug info. Markers always have theirs.
  bool has_work() const;

  // Sets the fields, the program and the faults.
  Result<> Compile(const ValueSite& site, sym::Site& out) const;

 private:
  class Run;
  explicit ValueCompiler(const sym::Wanted& wanted) : wanted_(&wanted) {}

  const sym::Wanted* wanted_;
  std::vector<Capture> captures_;
  std::optional<Expression> filter_;
};

}  // namespace pmud
