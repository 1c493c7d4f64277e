#include "expr/capture_syntax.h"

#include <algorithm>

#include "common/text.h"

namespace pmud {
namespace {

using Field = pb::Field;

std::optional<Field> TypeNamed(std::string_view name) {
  for (const auto& [alias, meaning] : {std::pair("int", "s32"), {"ptr", "x64"}}) {
    if (name == alias) name = meaning;
  }
  Field type;
  type.set_is_list(name == "strs" || name == "bufs");
  if (name == "str" || name == "bytes" || type.is_list()) {
    type.set_kind(name.starts_with("str") ? Field::KIND_STRING : Field::KIND_BYTES);
    type.set_bytes(1);
    return type;
  }
  for (const auto& [letter, kind] : {std::pair('s', Field::KIND_SIGNED),
                                     {'u', Field::KIND_UNSIGNED},
                                     {'x', Field::KIND_HEX},
                                     {'f', Field::KIND_FLOAT}}) {
    for (uint32_t bytes = kind == Field::KIND_FLOAT ? 4 : 1; bytes <= 8; bytes *= 2) {
      if (name != fmt::format("{}{}", letter, 8 * bytes)) continue;
      type.set_kind(kind);
      type.set_bytes(bytes);
      return type;
    }
  }
  return std::nullopt;
}

size_t AfterSpace(std::string_view source, size_t at) {
  return std::min(source.find_first_not_of(' ', at), source.size());
}

bool IsNegativeLiteral(const Expression& number) {
  return number.kind == Expression::Kind::kUnary && number.text == "-" &&
         number.operands[0].integer > 0;
}

// What follows the N of strs[N], strs[N, LENGTHS] or bufs[N, LENGTHS].
Result<> ParseLengths(std::string_view source, size_t& at, Capture& capture) {
  if (source.substr(at).starts_with(',')) {
    PMUD_ASSIGN(capture.lengths, ParseExpression(source, ++at));
  } else if (capture.type->kind() == Field::KIND_BYTES) {
    return FaultAt(source, at, "bufs needs an array of lengths, as in bufs[arg1, arg2].");
  }
  return Ok{};
}

// The [M] of strs[N][M].
Result<> ParseRowLength(std::string_view source, size_t& at, Capture& capture) {
  PMUD_ASSIGN(const Expression length, ParseExpression(source, ++at));
  if (length.integer == 0 || length.integer > kMaxListElements ||
      !source.substr(at).starts_with(']')) {
    return FaultAt(source, length.at,
                   fmt::format("a row's length is a number from 1 to {}, in brackets.",
                               WithCommas(kMaxListElements)));
  }
  ++at;
  capture.row_length = length.integer;
  return Ok{};
}

Result<> ParseType(std::string_view source, size_t& at, uint64_t max_bytes, Capture& capture) {
  capture.type_at = at = AfterSpace(source, at);
  const std::string_view name = LeadingName(source.substr(at));
  capture.type = TypeNamed(name);
  if (!capture.type) {
    return FaultAt(source, at,
                   "this is not a TYPE. Use u8 to u64, s8 to s64, x8 to x64, int, ptr, f32, f64, "
                   "str, bytes[N], TYPE[N], strs[N] or bufs[N, LENGTHS].");
  }
  at += name.size();
  const bool is_list = capture.type->is_list();
  if (!source.substr(at).starts_with('[')) {
    if (name != "bytes" && !is_list) return Ok{};
    return FaultAt(source, at,
                   fmt::format("{0} needs a length, as in {0}[16] or {0}[arg2].", name));
  }
  PMUD_ASSIGN(capture.count, ParseExpression(source, ++at));
  if (is_list) PMUD_TRY(ParseLengths(source, at, capture));
  if (!source.substr(at).starts_with(']')) return FaultAt(source, at, "a ] is missing here.");
  ++at;
  if (IsNegativeLiteral(*capture.count))
    return FaultAt(source, capture.count->at, "a length cannot be negative. Give 0 or more.");
  if (capture.count->integer > max_bytes / capture.type->bytes()) {
    return FaultAt(
        source, capture.count->at,
        fmt::format("this is over the limit of {} bytes a value{}.", WithCommas(max_bytes),
                    max_bytes < kMaxValueBytes ? ". Raise --max-bytes" : ""));
  }
  capture.type->set_is_array(name != "str" && name != "bytes" && !is_list);
  return is_list && source.substr(at).starts_with('[') ? ParseRowLength(source, at, capture) : Ok{};
}

}  // namespace

Result<Capture> ParseCapture(std::string_view source, uint64_t max_bytes) {
  constexpr std::string_view kAtReturn = "@return";
  Capture capture{std::string(source)};
  size_t at = AfterSpace(source, 0);
  const std::string_view name = LeadingName(source.substr(at));
  const size_t equals = AfterSpace(source, at + name.size());
  if (!name.empty() && source.substr(equals).starts_with('=') &&
      !source.substr(equals).starts_with("==")) {
    capture.name = name;
    at = equals + 1;
  }
  const size_t start = at;
  PMUD_ASSIGN(capture.value, ParseExpression(source, at));
  if (capture.name.empty())
    capture.name = source.substr(start, source.find_last_not_of(' ', at - 1) + 1 - start);
  if (source.substr(at).starts_with(':')) PMUD_TRY(ParseType(source, ++at, max_bytes, capture));
  at = AfterSpace(source, at);
  capture.at_return = source.substr(at).starts_with(kAtReturn);
  at = AfterSpace(source, at + (capture.at_return ? kAtReturn.size() : 0));
  if (at == source.size()) return capture;
  return FaultAt(
      source, at,
      "this does not belong here. Write NAME=EXPR:TYPE, one for each -a, and perhaps @return.");
}

std::optional<uint32_t> ArgumentNumber(std::string_view name) {
  if (!name.starts_with("arg")) return std::nullopt;
  return ParseNumber<uint8_t>(name.substr(3));
}

}  // namespace pmud
