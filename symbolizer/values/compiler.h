// Compiles a request's captures and filter for each of its sites. The same expression needs other
// ops at each, since a variable may be in a register at one and on the stack at the next.
//
//   PMUD_ASSIGN(const ValueCompiler compiler, ValueCompiler::For(wanted));
//   PMUD_TRY(compiler.Compile(value_site, site));
//
// The operators are those of expr/compile. This folder supplies what the names mean:
//
//   site_resolver.h  chooses between captures, pmud's own names and the program's
//   scope.h          finds the program's arguments and variables
//   contents/        captures containers, enums and whole structs, part by part
//   objects/         follows members, pointers and arrays, and reads them as values
//   conventions/     finds results, and what the debug info lacks, by the calling convention
//   locations/       finds where a variable or an argument is at the site
//   types/           describes the source's types
//
// objects/reading.h says where to add a type of value.
#pragma once

#include <optional>
#include <vector>

#include "common/result.h"
#include "expr/capture_syntax.h"
#include "proto/symbolizer.pb.h"
#include "symbolizer/values/contents/contents_writer.h"
#include "symbolizer/values/locations/site.h"

namespace pmud {

class ValueCompiler {
 public:
  // Parses the expressions. `wanted` must outlive the compiler.
  static Result<ValueCompiler> For(const sym::Wanted& wanted);

  // If this is false, only markers need to be compiled, since their arguments are always captured.
  bool has_work() const;

  // Sets the site's fields, program and errors. An expression that has no meaning at the site is
  // listed in its errors, and is no failure, since it may have one at other sites. All sites must
  // be in one file.
  Result<> Compile(const ValueSite& site, sym::Site& out) const;

 private:
  explicit ValueCompiler(const sym::Wanted& wanted) : wanted_(&wanted) {}

  const sym::Wanted* wanted_;
  std::vector<Capture> captures_;
  std::optional<Expression> filter_;
  std::optional<Capture> key_;
  mutable ContentsBudget budget_;
  mutable FileLookups lookups_;
};

}  // namespace pmud
