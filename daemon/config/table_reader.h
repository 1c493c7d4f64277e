// Reads the keys of one TOML table. It keeps the first fault, with its line, and takes a key that
// nobody asked for as one:
//
//   TableReader table(node, path);
//   table.Read("name", probe.name);
//   PMUD_TRY(table.Finish());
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

  // Each leaves `value` alone if the key is absent.
  void Read(const char* key, std::string& value);
  void Read(const char* key, bool& value);
  // One string stands for a list of it.
  void Read(const char* key, std::vector<std::string>& values);
  // A number, or a string that `parse` takes.
  void Read(const char* key, uint64_t& value, uint64_t least, uint64_t most,
            Result<uint64_t> (*parse)(std::string_view));

  using ReadTable = std::function<void(TableReader&)>;
  void ReadChild(const char* key, const ReadTable& read);
  void ReadChildren(const char* key, size_t most, const ReadTable& read);

  // That of the key's value, or else the table's.
  uint32_t LineOf(std::string_view key) const;
  void Refuse(std::string_view key, std::string_view why);
  template <typename T>
  void Check(std::string_view key, const Result<T>& outcome) {
    if (!outcome.ok()) Refuse(key, fmt::format("{}: {}", key, outcome.error().message));
  }

  Result<> Finish();

 private:
  const toml::node* Take(const char* key);
  void RefuseAt(uint32_t line, std::string_view why);
  void Descend(const toml::table& child, const ReadTable& read);

  const toml::table& table_;
  const std::string& path_;
  std::set<std::string_view> known_;
  std::optional<Error> fault_;
};

}  // namespace pmud
