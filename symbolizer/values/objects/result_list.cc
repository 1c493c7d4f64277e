#include "symbolizer/values/objects/result_list.h"

#include "common/text.h"
#include "symbolizer/values/objects/reading.h"

namespace pmud {
namespace {

class ResultList : public ProgramObject {
 public:
  explicit ResultList(std::vector<Object> results) : results_(std::move(results)) {}

  const std::vector<Object>& results() const { return results_; }

  Result<Operand> ReadValue(OpBuilder& /*ops*/) const override { return NeedsIndex(); }
  Result<Number> ReadNumber(OpBuilder& /*ops*/) const override { return NeedsIndex(); }

  Result<Operand> Element(Term index, OpBuilder& /*ops*/) const override {
    if (index.is_constant() && static_cast<uint64_t>(index.offset) < results_.size())
      return AsOperand(results_[index.offset]);
    return Fail("the function has {}. Give a constant, counted from 0.",
                Counted(results_.size(), "result"));
  }

  Result<Term> Length(OpBuilder& /*ops*/) const override { return Term::Constant(results_.size()); }
  std::optional<Term> Presence(OpBuilder& /*ops*/) const override { return std::nullopt; }
  std::optional<pb::Field> number_type() const override { return std::nullopt; }
  bool is_typed_pointer() const override { return false; }

 private:
  static Error NeedsIndex() { return Fail("this is all the results. Name one, as in results[0]."); }

  std::vector<Object> results_;
};

}  // namespace

Operand AsResultList(std::vector<Object> results) {
  return std::make_shared<const ResultList>(std::move(results));
}

const std::vector<Object>* ResultListIn(const Operand& operand) {
  const auto* list = dynamic_cast<const ResultList*>(ProgramObjectIn(operand));
  return list != nullptr ? &list->results() : nullptr;
}

}  // namespace pmud
