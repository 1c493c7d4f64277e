#include "client/views/csv/csv_line.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "client/views/parts/contents_text.h"
#include "client/views/parts/value_text.h"
#include "common/text.h"

namespace pmud {
namespace {

// Some spreadsheets skip white space first. An apostrophe of the text's own gets a second one, so
// that a script can always take the first away.
bool NeedsApostrophe(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\n");
  if (text.starts_with('\'') || text.starts_with('\t')) return true;
  return first != std::string_view::npos &&
         std::string_view("=+-@").find(text[first]) != std::string_view::npos;
}

// Line ends and tabs are part of a cell. Other control characters could harm a terminal.
std::string WithPrintableLines(std::string_view text) {
  std::string out;
  for (;;) {
    const size_t end = text.find_first_of("\n\t");
    out += Printable(text.substr(0, end));
    if (end == std::string_view::npos) return out;
    out += text[end];
    text.remove_prefix(end + 1);
  }
}

bool IsPlainNumber(const pb::Field& field, const Value& value) {
  if (IsBlob(field)) return false;
  const auto is_named = [&](const pb::Enumerator& enumerator) {
    return static_cast<uint64_t>(enumerator.value()) == value.number;
  };
  if (std::ranges::any_of(field.enumerators(), is_named)) return false;
  return field.kind() != pb::Field::KIND_FLOAT || std::isfinite(FloatOf(field, value.number));
}

std::string CsvContents(const Contents::Node& root, const std::string& suffix) {
  if (!root.value.is_known()) return {};
  if (root.type->kind() == pb::Field::KIND_STRING) return CsvText(Utf8Of(root) + suffix);
  const std::string json = ContentsJson(root);
  return IsJsonNumber(json) ? json : CsvText(json + suffix);
}

}  // namespace

std::string CsvText(std::string_view text) {
  std::string cell = WithPrintableLines(text);
  if (NeedsApostrophe(cell)) cell.insert(0, "'");
  // Some spreadsheets also split at semicolons and tabs.
  if (!cell.empty() && cell.find_first_of("\",;\n\t") == std::string::npos) return cell;
  std::string quoted = "\"";
  for (const char c : cell) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

bool IsJsonNumber(std::string_view json) { return json.find_first_of("-0123456789") == 0; }

std::string CsvValue(const pb::Field& field, const Value& value, const std::string& suffix) {
  if (!value.is_known()) return {};
  if (HasContents(field)) return CsvContents(ReadContents(field, value).root, suffix);
  if (IsPlainNumber(field, value)) return ValueText(field, value);
  if (!IsBlob(field)) return CsvText(ValueText(field, value));
  if (field.is_array() || field.is_list()) return CsvText(JsonValue(field, value) + suffix);
  if (field.kind() == pb::Field::KIND_BYTES)
    return CsvText(WithEscapedBackslashes(value.blob) + suffix);
  return CsvText(std::string(value.blob) + suffix);
}

std::string CsvStack(const ShownStack& stack) {
  std::vector<std::string> names;
  for (const ShownFrame& frame : stack.frames) names.push_back(FunctionOrModule(frame));
  if (!stack.is_complete()) names.emplace_back("[cut]");
  return CsvText(fmt::format("{}", fmt::join(names, " < ")));
}

CsvLine& CsvLine::Cell(std::string_view cell) {
  if (has_cells_) cells_ += ',';
  has_cells_ = true;
  cells_ += cell;
  return *this;
}

CsvLine& CsvLine::Number(std::optional<uint64_t> number) {
  return Cell(number ? std::to_string(*number) : "");
}

}  // namespace pmud
