// Says what the names of an expression mean in a recorded sample. The operators are left to
// expr/compile.
//
// Each value of a sample is an input of the machine that runs the ops. SampleNames gives the
// compiler the input's number, and SampleInputs gives the runner its value.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/filter/recorded_parts.h"
#include "expr/compile/expression_compiler.h"
#include "expr/ops/op_runner.h"
#include "trace/model.h"

namespace pmud {

// The names that the samples of one probe have.
class SampleNames : public NameResolver {
 public:
  // `probe` must outlive it.
  SampleNames(const pb::Header& header, const pb::Probe& probe);

  bool HasValueOf(const Expression& part) const override { return FieldOf(part).has_value(); }
  Result<Operand> Resolve(const Expression& part, ExpressionCompiler& compiler) override;

  // The parts of contents that the expressions so far read.
  const std::vector<PartPath>& paths() const { return paths_.list; }

 private:
  struct Input {
    uint32_t number;
    pb::Field type;
  };

  static Operand Read(const Input& input, OpBuilder& ops);
  std::optional<Operand> GoError(OpBuilder& ops);
  Operand ReadField(int index, OpBuilder& ops);
  std::optional<Operand> PartOfContents(const Expression& part, ExpressionCompiler& compiler);
  std::optional<int> FieldOf(const Expression& part) const;
  std::string ExplainNotRecorded(const Expression& part) const;

  const pb::Probe& probe_;
  // A value that was captured without a NAME is named by its expression, such as req->id.
  std::vector<Result<Expression>> parsed_field_names_;
  // The names that do not depend on the probe.
  std::map<std::string, Input> built_ins_;
  PartPaths paths_;
};

class SampleInputs : public OpInputs {
 public:
  // `function` is that of the sample's probe, and `host` is the one that the trace was made on.
  SampleInputs(const Sample& sample, std::string_view function, std::string_view host,
               std::span<const PartPath> paths)
      : sample_(sample), function_(function), host_(host), paths_(paths) {}

  Value Get(uint32_t input) const override;

 private:
  const Sample& sample_;
  std::string_view function_;
  std::string_view host_;
  std::span<const PartPath> paths_;
};

}  // namespace pmud
