// Checks a parsed expression and turns it into ops. Captures, live filters, replay filters and
// triggers all come through here, so an expression has one meaning and one set of errors.
//
// The only thing that differs between them is what a name stands for, which a NameResolver says:
// symbolizer/values/site_resolver.h for a site, and client/filter/sample_names.h for a sample.
//
//   PMUD_ASSIGN(const Expression filter, ParseFilter(source));
//   OpBuilder ops;
//   PMUD_TRY(ExpressionCompiler(source, names, ops).CompileFilter(filter));
//   OpRunner runner(ops.FinishForRunner());
#pragma once

#include <string_view>

#include "common/result.h"
#include "expr/compile/operand.h"
#include "expr/expression.h"

namespace pmud {

class ExpressionCompiler;

class NameResolver {
 public:
  virtual ~NameResolver() = default;

  // `part` is a name, a member such as a->b, a dereference such as *p, or something for which
  // HasValueOf is true. The resolver may use the compiler for the operands of `part`, and must give
  // each error its position.
  virtual Result<Operand> Resolve(const Expression& part, ExpressionCompiler& compiler) = 0;

  // Whether it has a ready value for this whole part, as a recording of `-a 'dims[1]'` has.
  virtual bool HasValueOf(const Expression& /*part*/) const { return false; }
};

// Each error quotes the source, with a caret under the part that is wrong.
class ExpressionCompiler {
 public:
  // The expressions that it is given must have been parsed from `source`.
  ExpressionCompiler(std::string_view source, NameResolver& names, OpBuilder& ops)
      : source_(source), names_(names), ops_(ops) {}

  // Adds the ops that reject a hit unless the condition holds.
  Result<> CompileFilter(const Expression& condition);
  Result<Operand> Compile(const Expression& expression);
  Result<Number> CompileInteger(const Expression& expression);

  OpBuilder& ops() { return ops_; }

  // Gives a message, or the error of `result` if it has one, the position of `part`.
  Error ErrorAt(const Expression& part, std::string_view message) const {
    return ErrorInSource(source_, part.at, message);
  }
  template <typename T>
  Result<T> At(const Expression& part, Result<T> result) const {
    if (!result.ok()) return ErrorAt(part, result.error().message);
    return result;
  }

 private:
  Result<Operand> CompileIndex(const Expression& index);
  Result<Operand> CompileLength(const Expression& length);
  Result<Operand> CompileUnary(const Expression& unary);
  Result<Operand> CompileBinary(const Expression& binary);

  std::string_view source_;
  NameResolver& names_;
  OpBuilder& ops_;
};

}  // namespace pmud
