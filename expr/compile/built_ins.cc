#include "expr/compile/built_ins.h"

#include <algorithm>

#include "expr/capture_syntax.h"
#include "trace/model.h"

namespace pmud {

std::optional<Number> ConstantNamed(std::string_view name) {
  if (std::ranges::count(kConstantNames, name) == 0) return std::nullopt;
  return Number{Term::Constant(name == "true" ? 1 : 0)};
}

bool IsNameOfCallEnd(std::string_view name) {
  return name == kRetvalName || name == "ended" || name == "duration" || name == "duration_ns";
}

pb::Field EndingType() {
  pb::Field type = ScalarType(pb::Field::KIND_SIGNED);
  AddEndingNames(type);
  return type;
}

}  // namespace pmud
