// Gives an expression its meaning at one site. An error quotes the source, with a caret.
#pragma once

#include <span>

#include "expr/capture_syntax.h"
#include "symbolizer/values/scope.h"

namespace pmud {

class Evaluator {
 public:
  Evaluator(Scope& scope, std::span<const Capture> captures, bool returns, OpBuilder& steps)
      : scope_(scope), captures_(captures), returns_(returns), steps_(steps) {}

  // An Object, unless the capture has a TYPE or computes.
  Result<Operand> EvaluateCapture(const Capture& capture);
  // Not 0 if it holds.
  Result<Term> EvaluateCondition(const Expression& condition, std::string_view source);

 private:
  Result<Operand> Evaluate(const Expression& expression);
  Result<Operand> Name(const Expression& name);
  std::optional<Result<Operand>> OwnName(const Expression& name);
  std::optional<Result<Operand>> CaptureName(const Expression& name);
  std::optional<Result<Operand>> BuiltIn(const Expression& name);
  std::optional<Result<Operand>> Located(const Expression& name,
                                         std::optional<Result<Operand>> found) const;
  Error NoSuchName(const Expression& name);
  Result<Operand> Member(const Expression& member);
  Result<Operand> Index(const Expression& index);
  Result<Operand> Unary(const Expression& unary);
  Result<Operand> Binary(const Expression& binary);
  Result<Number> Integer(const Expression& expression);

  // Puts a bare error in its place.
  template <typename T>
  Result<T> At(size_t at, Result<T> result) const;

  Scope& scope_;
  std::span<const Capture> captures_;
  bool returns_;
  OpBuilder& steps_;
  std::string_view source_;
  std::vector<const Capture*> inside_;  // the captures that are being evaluated, outermost first
  int expansions_ = 0;
};

}  // namespace pmud
