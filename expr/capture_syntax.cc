#include "expr/capture_syntax.h"

#include <algorithm>
#include <array>

#include "common/text.h"

namespace pmud {
namespace {

using Field = pb::Field;

struct NamedType {
  std::string_view name;
  Field::Kind kind;
  uint32_t bytes;
  bool is_list = false;
};

// Every TYPE that a capture can have. symbolizer/values/objects/conversion.cc reads them.
constexpr auto kNamedTypes = std::to_array<NamedType>({
    {"s8", Field::KIND_SIGNED, 1},
    {"s16", Field::KIND_SIGNED, 2},
    {"s32", Field::KIND_SIGNED, 4},
    {"s64", Field::KIND_SIGNED, 8},
    {"int", Field::KIND_SIGNED, 4},
    {"u8", Field::KIND_UNSIGNED, 1},
    {"u16", Field::KIND_UNSIGNED, 2},
    {"u32", Field::KIND_UNSIGNED, 4},
    {"u64", Field::KIND_UNSIGNED, 8},
    {"x8", Field::KIND_HEX, 1},
    {"x16", Field::KIND_HEX, 2},
    {"x32", Field::KIND_HEX, 4},
    {"x64", Field::KIND_HEX, 8},
    {"ptr", Field::KIND_HEX, 8},
    {"f32", Field::KIND_FLOAT, 4},
    {"f64", Field::KIND_FLOAT, 8},
    {"str", Field::KIND_STRING, 1},
    {"str16", Field::KIND_STRING, 2},
    {"wstr", Field::KIND_STRING, 4},
    {"bytes", Field::KIND_BYTES, 1},
    {"strs", Field::KIND_STRING, 1, /*is_list=*/true},
    {"bufs", Field::KIND_BYTES, 1, /*is_list=*/true},
});

std::optional<Field> TypeNamed(std::string_view name) {
  const auto* found = std::ranges::find(kNamedTypes, name, &NamedType::name);
  if (found == kNamedTypes.end()) return std::nullopt;
  Field type;
  type.set_kind(found->kind);
  type.set_bytes(found->bytes);
  type.set_is_list(found->is_list);
  return type;
}

size_t AfterSpace(std::string_view source, size_t at) {
  return std::min(source.find_first_not_of(' ', at), source.size());
}

bool IsNegativeLiteral(const Expression& number) {
  return number.kind == Expression::Kind::kUnary && number.text == "-" &&
         number.operands[0].integer > 0;
}

// Reads what follows the N of strs[N], strs[N, LENGTHS] or bufs[N, LENGTHS].
Result<> ParseLengths(std::string_view source, size_t& at, Capture& capture) {
  if (source.substr(at).starts_with(',')) {
    ++at;
    PMUD_ASSIGN(capture.lengths, ParseExpression(source, at));
  } else if (capture.type->kind() == Field::KIND_BYTES) {
    return ErrorInSource(source, at, "bufs needs an array of lengths, as in bufs[arg1, arg2].");
  }
  return Ok{};
}

// Reads the [M] of strs[N][M].
Result<> ParseRowLength(std::string_view source, size_t& at, Capture& capture) {
  ++at;
  PMUD_ASSIGN(const Expression length, ParseExpression(source, at));
  if (length.integer == 0 || length.integer > kMaxListElements ||
      !source.substr(at).starts_with(']')) {
    return ErrorInSource(source, length.at,
                         fmt::format("a row's length is a number from 1 to {}, in brackets.",
                                     WithCommas(kMaxListElements)));
  }
  ++at;
  capture.row_length = length.integer;
  return Ok{};
}

// Only a literal can be checked here. Any other count is checked at each hit.
Result<> CheckCount(std::string_view source, const Expression& count, uint32_t element_bytes,
                    uint64_t max_bytes) {
  if (IsNegativeLiteral(count))
    return ErrorInSource(source, count.at, "a length cannot be negative. Give 0 or more.");
  if (count.integer <= max_bytes / element_bytes) return Ok{};
  const char* fix = max_bytes < kMaxValueBytes ? ". Raise --max-bytes" : "";
  return ErrorInSource(
      source, count.at,
      fmt::format("this is over the limit of {} bytes a value{}.", WithCommas(max_bytes), fix));
}

Result<> ParseType(std::string_view source, size_t& at, uint64_t max_bytes, Capture& capture) {
  at = AfterSpace(source, at);
  capture.type_at = at;
  const std::string_view name = LeadingName(source.substr(at));
  capture.type = TypeNamed(name);
  if (!capture.type) {
    return ErrorInSource(
        source, at,
        "this is not a TYPE. Use u8 to u64, s8 to s64, x8 to x64, int, ptr, f32, f64, "
        "str, wstr, str16, bytes[N], TYPE[N], strs[N] or bufs[N, LENGTHS].");
  }
  at += name.size();
  const bool is_list = capture.type->is_list();
  if (!source.substr(at).starts_with('[')) {
    if (name != "bytes" && !is_list) return Ok{};
    return ErrorInSource(source, at,
                         fmt::format("{0} needs a length, as in {0}[16] or {0}[arg2].", name));
  }
  ++at;
  PMUD_ASSIGN(capture.count, ParseExpression(source, at));
  if (is_list) PMUD_TRY(ParseLengths(source, at, capture));
  if (!source.substr(at).starts_with(']')) return ErrorInSource(source, at, "a ] is missing here.");
  ++at;
  PMUD_TRY(CheckCount(source, *capture.count, capture.type->bytes(), max_bytes));
  capture.type->set_is_array(capture.type->kind() != Field::KIND_STRING && name != "bytes" &&
                             !is_list);
  if (is_list && source.substr(at).starts_with('[')) return ParseRowLength(source, at, capture);
  return Ok{};
}

// Reads the NAME= at the start, if there is one. Returns an empty name otherwise.
std::string_view ParseName(std::string_view source, size_t& at) {
  const std::string_view name = LeadingName(source.substr(at));
  const size_t equals = AfterSpace(source, at + name.size());
  const std::string_view rest = source.substr(equals);
  if (name.empty() || !rest.starts_with('=') || rest.starts_with("==")) return {};
  at = equals + 1;
  return name;
}

}  // namespace

Result<Capture> ParseCapture(std::string_view source, uint64_t max_bytes) {
  constexpr std::string_view kAtReturn = "@return";
  Capture capture{std::string(source)};
  size_t at = AfterSpace(source, 0);
  capture.name = ParseName(source, at);
  const size_t start = at;
  PMUD_ASSIGN(capture.value, ParseExpression(source, at));
  if (capture.name.empty()) {
    const size_t end = source.find_last_not_of(' ', at - 1) + 1;
    capture.name = source.substr(start, end - start);
  }
  if (source.substr(at).starts_with(':')) {
    ++at;
    PMUD_TRY(ParseType(source, at, max_bytes, capture));
  }
  at = AfterSpace(source, at);
  capture.at_return = source.substr(at).starts_with(kAtReturn);
  if (capture.at_return) at = AfterSpace(source, at + kAtReturn.size());
  if (at == source.size()) return capture;
  return ErrorInSource(
      source, at,
      "this does not belong here. Write NAME=EXPR:TYPE, one for each -a, and perhaps @return.");
}

std::optional<uint32_t> ArgumentNumber(std::string_view name) {
  if (!name.starts_with("arg")) return std::nullopt;
  return ParseNumber<uint8_t>(name.substr(3));
}

}  // namespace pmud
