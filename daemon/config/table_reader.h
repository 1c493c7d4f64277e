// Reads the keys of one TOML table, so that the code for a table is a plain list of its keys.
//
//   TableReader table(node, path);
//   table.Read("name", probe.name);
//   if (probe.name.empty()) table.Refuse("name", "a probe needs a name.");
//   PMUD_TRY(table.Finish());
//
// No call fails by itself. The reader remembers the first error, with its line, and Finish returns
// it. A key that nobody asked for is an error too.
#pragma once

#include <toml++/toml.h>

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/result.h"

namespace pmud {

class TableReader {
 public:
  TableReader(const toml::table& table, const std::string& path) : table_(table), path_(path) {}

  // Each of these leaves `value` as it is if the key is absent.
  void Read(const char* key, std::string& value);
  void Read(const char* key, bool& value);
  // A single string is taken as a list of one.
  void Read(const char* key, std::vector<std::string>& values);
  // Takes a number, or a string that `parse` understands, such as "64M".
  void Read(const char* key, uint64_t& value, uint64_t least, uint64_t most,
            Result<uint64_t> (*parse)(std::string_view));

  // These call `read` for the table [key], or for each of the tables [[key]].
  using ReadTable = std::function<void(TableReader&)>;
  void ReadChild(const char* key, const ReadTable& read);
  void ReadChildren(const char* key, size_t most, const ReadTable& read);

  bool Has(std::string_view key) const { return table_.contains(key); }
  // Returns the line of the key's value, or that of the table if the key is absent.
  uint32_t LineOf(std::string_view key) const;

  // Records an error at the key's line.
  void Refuse(std::string_view key, std::string_view why);
  template <typename T>
  void Check(std::string_view key, const Result<T>& outcome) {
    if (!outcome.ok()) Refuse(key, fmt::format("{}: {}", key, outcome.error().message));
  }

  Result<> Finish();

 private:
  // Marks the key as known. Returns null if it is absent.
  const toml::node* Take(const char* key);
  Error ErrorAt(uint32_t line, std::string_view why) const;
  void RefuseAt(uint32_t line, std::string_view why);
  void Descend(const toml::table& child, const ReadTable& read);

  const toml::table& table_;
  const std::string& path_;
  std::set<std::string_view> known_keys_;
  std::optional<Error> first_error_;
};

}  // namespace pmud
