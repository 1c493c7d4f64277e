// Writes what a call's line says of its arguments, as JSON or as text. What is unknown is null in
// JSON, and is left out of text.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "trace/model.h"

namespace pmud {

class Details {
 public:
  Details(bool is_json, std::string& out) : is_json_(is_json), out_(out) {}

  void Number(std::string_view key, std::optional<uint64_t> number);
  void Duration(std::string_view key, uint64_t ns);
  void Flag(std::string_view key, bool flag);
  // 0 is null.
  void Handle(std::string_view key, uint64_t handle);
  // None is null.
  void Sizes(std::string_view key, std::span<const uint64_t> sizes);
  void Captured(const pb::Field& field, const Value& value);
  void Text(std::string_view key, std::string_view text);
  // Text has it without its key, and as `otherwise` if it is empty.
  void Word(std::string_view key, std::string_view word, std::string_view otherwise);

  bool is_json() const { return is_json_; }

 private:
  // Returns whether the value should follow.
  bool Key(std::string_view key, bool is_known = true);

  bool is_json_;
  std::string& out_;
};

}  // namespace pmud
