// Writes what a call's line says of its arguments, as JSON members or as text, so that the tracker
// need describe each call only once. Number("seq", 3) appends `,"seq":3` or `  seq=3`. What is
// unknown is null in JSON, and is left out of text.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "trace/model.h"

namespace pmud {

class DetailWriter {
 public:
  DetailWriter(bool is_json, std::string& out) : is_json_(is_json), out_(out) {}

  void Number(std::string_view key, std::optional<uint64_t> number);
  void Duration(std::string_view key, uint64_t ns);
  void Flag(std::string_view key, bool flag);
  // A handle of 0 is unknown.
  void Handle(std::string_view key, uint64_t handle);
  // Text shows them as 64x64. An empty list is unknown.
  void Sizes(std::string_view key, std::span<const uint64_t> sizes);
  void Captured(const pb::Field& field, const Value& value);
  void Text(std::string_view key, std::string_view text);
  // Text shows the word without its key, and shows `otherwise` if the word is empty.
  void Word(std::string_view key, std::string_view word, std::string_view otherwise);

 private:
  void BeginValue(std::string_view key);
  void Unknown(std::string_view key);

  bool is_json_;
  std::string& out_;
};

}  // namespace pmud
