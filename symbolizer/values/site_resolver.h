// Says what the names of an expression mean at one site. The operators are left to expr/compile.
//
// A name may be one of the program's, which a Scope finds, or that of another capture, or one of
// pmud's own, such as pid and retval. This decides between them, and follows members and pointers.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "expr/capture_syntax.h"
#include "expr/compile/expression_compiler.h"
#include "symbolizer/values/scope.h"

namespace pmud {

class SiteResolver : public NameResolver {
 public:
  // `returns` says whether whole calls are traced, as with -r.
  SiteResolver(Scope& scope, std::span<const Capture> captures, bool returns, OpBuilder& ops)
      : scope_(scope), captures_(captures), returns_(returns), ops_(ops) {}

  Result<Operand> Resolve(const Expression& part, ExpressionCompiler& compiler) override;

  // The result is an object that is yet to be read, unless the capture has a TYPE or computes. An
  // error quotes the source, with a caret.
  Result<Operand> CompileCapture(const Capture& capture);

 private:
  Result<Operand> CompileWithType(const Capture& capture);
  Result<Operand> ResolveMember(const Expression& member, ExpressionCompiler& compiler);
  Result<Object> FindInside(const Object& record, const std::string& name);
  Result<Operand> ResolveDereference(const Expression& unary, ExpressionCompiler& compiler);
  Result<Operand> ResolveName(const Expression& name, const ExpressionCompiler& compiler);

  NameLookup FindInProgram(const Expression& name, const ExpressionCompiler& compiler);
  NameLookup FindCapture(const Expression& name, const ExpressionCompiler& compiler);
  NameLookup FindBuiltIn(const Expression& name, const ExpressionCompiler& compiler);
  Result<Operand> ReadAtReturn(const Operand& operand);
  std::string ExplainUnknownName(const std::string& name) const;
  bool IsBeingCompiled(const Capture& capture) const;

  Scope& scope_;
  std::span<const Capture> captures_;
  bool returns_;
  OpBuilder& ops_;
  // The captures that are being compiled, outermost first. It is empty in a filter's own text.
  std::vector<const Capture*> open_captures_;
  int expansions_ = 0;
};

}  // namespace pmud
