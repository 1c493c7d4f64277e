#include "daemon/config/table_reader.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/limits.h"
#include "common/near_matches.h"
#include "common/text.h"

namespace pmud {

const toml::node* TableReader::Take(const char* key) {
  known_keys_.insert(key);
  return table_.get(key);
}

uint32_t TableReader::LineOf(std::string_view key) const {
  const toml::node* node = table_.get(key);
  if (node == nullptr) return table_.source().begin.line;
  return node->source().begin.line;
}

Error TableReader::ErrorAt(uint32_t line, std::string_view why) const {
  // An error in an expression has further lines that point into it, which would not line up here.
  return Fail("{}:{}: {}", path_, line, why.substr(0, why.find('\n')));
}

void TableReader::RefuseAt(uint32_t line, std::string_view why) {
  if (!first_error_) first_error_ = ErrorAt(line, why);
}

void TableReader::Refuse(std::string_view key, std::string_view why) { RefuseAt(LineOf(key), why); }

void TableReader::Read(const char* key, std::string& value) {
  const toml::node* node = Take(key);
  if (node == nullptr) return;
  if (!node->is_string())
    return Refuse(key, fmt::format("{} must be a string. Put it in quotes.", key));
  value = node->as_string()->get();
  if (value.size() > kMaxWhereBytes || value.find('\0') != std::string::npos)
    Refuse(key, fmt::format("{} must have at most {} bytes, and no NUL.", key,
                            WithCommas(kMaxWhereBytes)));
}

void TableReader::Read(const char* key, bool& value) {
  const toml::node* node = Take(key);
  if (node == nullptr) return;
  if (!node->is_boolean())
    return Refuse(key, fmt::format("{} must be true or false, without quotes.", key));
  value = node->as_boolean()->get();
}

void TableReader::Read(const char* key, std::vector<std::string>& values) {
  const toml::node* node = Take(key);
  if (node == nullptr) return;
  if (node->is_string()) return Read(key, values.emplace_back());
  const toml::array* list = node->as_array();
  if (list == nullptr || (!list->empty() && !list->is_homogeneous(toml::node_type::string)))
    return Refuse(key,
                  fmt::format(R"({0} must be a list of strings, as in {0} = ["a", "b"].)", key));
  for (const toml::node& item : *list) values.push_back(item.as_string()->get());
}

void TableReader::Read(const char* key, uint64_t& value, uint64_t least, uint64_t most,
                       Result<uint64_t> (*parse)(std::string_view)) {
  const toml::node* node = Take(key);
  if (node == nullptr) return;
  const std::optional<int64_t> number = node->is_number() ? node->value<int64_t>() : std::nullopt;
  const Result<uint64_t> parsed =
      number ? static_cast<uint64_t>(*number) : parse(node->value_or(std::string_view()));
  if (!parsed.ok() || *parsed < least || *parsed > most)
    return Refuse(key, fmt::format("{} must be a whole number from {} to {}.", key,
                                   WithCommas(least), WithCommas(most)));
  value = *parsed;
}

void TableReader::Descend(const toml::table& child, const ReadTable& read) {
  TableReader reader(child, path_);
  read(reader);
  const Result<> outcome = reader.Finish();
  if (!outcome.ok() && !first_error_) first_error_ = outcome.error();
}

void TableReader::ReadChild(const char* key, const ReadTable& read) {
  const toml::node* node = Take(key);
  if (node == nullptr) return;
  if (!node->is_table())
    return Refuse(key, fmt::format("{0} must be a table. Begin it with [{0}].", key));
  Descend(*node->as_table(), read);
}

void TableReader::ReadChildren(const char* key, size_t most, const ReadTable& read) {
  const toml::node* node = Take(key);
  if (node == nullptr) return;
  const toml::array* list = node->as_array();
  if (list == nullptr || (!list->empty() && !list->is_array_of_tables()))
    return Refuse(key, fmt::format("begin each {0} with [[{0}]], in double brackets.", key));
  if (list->size() > most)
    return RefuseAt((*list)[most].source().begin.line,
                    fmt::format("this is over the limit of {}.", Counted(most, key)));
  for (const toml::node& child : *list) Descend(*child.as_table(), read);
}

Result<> TableReader::Finish() {
  // An unknown key comes before any other error, since a misspelling is the likely cause of those.
  for (const auto& [key, node] : table_) {
    if (known_keys_.contains(key.str())) continue;
    NearMatches near(key.str());
    for (const std::string_view name : known_keys_) near.Consider(name);
    const std::string advice =
        near.Suggestion(fmt::format("Use one of {}.", fmt::join(known_keys_, ", ")));
    return ErrorAt(key.source().begin.line,
                   fmt::format("there is no key \"{}\" here. {}", Printable(key.str()), advice));
  }
  if (first_error_) return *first_error_;
  return Ok{};
}

}  // namespace pmud
