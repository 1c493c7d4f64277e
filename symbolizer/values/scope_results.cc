// The part of Scope that finds what a function returns.
#include "expr/capture_syntax.h"
#include "symbolizer/values/conventions/results.h"
#include "symbolizer/values/objects/reading.h"
#include "symbolizer/values/objects/result_list.h"
#include "symbolizer/values/scope.h"

namespace pmud {

Number Scope::RetvalRegister() {
  return {.term = {.reg = PMUD_REGISTER_RETVAL, .is_at_end = true},
          .is_from_abi = true,
          .vector_register = 0};
}

Operand Scope::Retval() {
  if (site_.marker != nullptr) return MissingNumber("a marker returns nothing", ops_);
  if (site_.begins_pair) return MissingNumber("a pair returns nothing", ops_);
  if (go_result_count() > 0) return AsOperand(ReadGoResult(0));
  if (!has_debug_info() && !site_.is_clone) return RetvalRegister();
  return RetvalByType(has_debug_info() ? SourceType::Of(site_.scopes.front(), site_.info)
                                       : SourceType());
}

Operand Scope::RetvalByType(const SourceType& type) {
  if (has_debug_info() && type.is_void())
    return MissingNumber("the function returns nothing", ops_);
  const std::optional<pb::Field> number = type.AsNumber();
  if (!number && !type.is_void() && site_.is_entry)
    return AsOperand({LocateWideResult(site_, convention(), ParameterEntries(), type, ops_), type});
  if (site_.is_clone || !number) {
    return MissingNumber(
        "the compiler may have dropped this copy's result. To read it anyway, add "
        "-a retval=retval:int",
        ops_);
  }
  if (!ReturnsInDefaultRegister(site_.scopes.front())) {
    return MissingNumber(
        "pmud does not know the function's calling convention. To read the default "
        "register anyway, add -a retval=retval:int",
        ops_);
  }
  const bool is_float = number->kind() == pb::Field::KIND_FLOAT;
  const Result<> is_kept = CheckResultIsKept(site_, is_float);
  if (!is_kept.ok()) return Number{ops_.Missing(is_kept.error().message), *number};
  if (is_float) {
    const Term bits = ops_.VectorRegister(0, /*is_high_half=*/false, ReadTime::kAtEnd);
    return Number{ops_.Narrow(bits, WidthOf(*number)), *number};
  }
  return AsOperand({Storage::Holding(RetvalRegister().term), type});
}

size_t Scope::go_result_count() {
  const GoConvention* go = site_.begins_pair ? nullptr : go_convention();
  return go != nullptr ? go->results().size() : 0;
}

Object Scope::ReadGoResult(size_t index) {
  const GoConvention& go = *go_convention();
  const GoConvention::Variable& result = go.results()[index];
  return {go.LocateResult(result, ops_), SourceType::Of(result.die, site_.info)};
}

Operand Scope::GoResults() {
  std::vector<Object> results;
  for (size_t i = 0; i < go_result_count(); ++i) results.push_back(ReadGoResult(i));
  return AsResultList(std::move(results));
}

NameLookup Scope::FindGoResult(std::string_view name) {
  for (size_t i = 0; i < go_result_count(); ++i) {
    Dwarf_Die die = go_convention()->results()[i].die;
    const bool is_last_error =
        i + 1 == go_result_count() && SourceType::Of(die, site_.info).is_go_error();
    if (TextOf(die, DW_AT_name) == name || (name == kGoErrorName && is_last_error))
      return AsOperand(ReadGoResult(i));
  }
  return std::nullopt;
}

}  // namespace pmud
