// Builds one line of CSV, quoted as RFC 4180 says:
//
//   output.Write(CsvLine().Text(name).Number(count).End());
//
// A spreadsheet runs a cell that begins like a formula, even if it is in quotes, and a target
// chooses its own names and strings. So such a text gets an apostrophe in front, which is how a
// person would type it. Numbers need none, even if they are negative.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "client/views/parts/shown_stack.h"
#include "trace/model.h"

namespace pmud {

// Each of these returns a cell. What is unknown is an empty cell, and an empty string is "".
std::string CsvText(std::string_view text);
// `suffix` is put after a value that is not a number.
std::string CsvValue(const pb::Field& field, const Value& value, const std::string& suffix = "");
bool IsJsonNumber(std::string_view json);
// The cell has the functions' names, as in "inner < outer < main".
std::string CsvStack(const ShownStack& stack);

class CsvLine {
 public:
  // Adds one cell or more that are ready to be written.
  CsvLine& Cell(std::string_view cell);
  // An empty text is taken to be unknown.
  CsvLine& Text(std::string_view text) { return Cell(text.empty() ? "" : CsvText(text)); }
  CsvLine& Number(std::optional<uint64_t> number);

  const std::string& cells() const { return cells_; }
  std::string End() { return std::move(cells_) + '\n'; }

 private:
  std::string cells_;
  bool has_cells_ = false;
};

}  // namespace pmud
