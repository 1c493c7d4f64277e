// Writes one JSON value, such as a line of `--format json`. Use it for any JSON that is not written
// once for every sample:
//
//   JsonBuilder json;
//   json.BeginObject();
//   json.Key("type").Text("session");
//   json.Key("pids").BeginArray();
//   for (const pid_t pid : pids) json.Number(pid);
//   json.EndArray().EndObject();
//   output.Write(json.Line());
//
// RapidJSON's writer does the punctuation and the integers. Strings are escaped by JsonString,
// since no library's escaping gives pmud's output: it shows bytes that are not UTF-8, and it
// escapes every character that a terminal would act on.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace pmud {

class JsonBuilder {
 public:
  JsonBuilder();
  ~JsonBuilder();

  JsonBuilder& BeginObject();
  JsonBuilder& EndObject();
  JsonBuilder& BeginArray();
  JsonBuilder& EndArray();

  // An empty key is written as "?".
  JsonBuilder& Key(std::string_view name);

  // The text may hold any bytes.
  JsonBuilder& Text(std::string_view text);
  // Writes null for empty text, which is how a trace says that something is unknown.
  JsonBuilder& TextOrNull(std::string_view text);
  // Writes null if the number is unset.
  JsonBuilder& Number(std::optional<uint64_t> number);
  JsonBuilder& Bool(bool value);
  JsonBuilder& Null();

  // Writes a value that is JSON already, such as a negative number or a rounded float.
  JsonBuilder& Raw(std::string_view json);
  // Adds members from json_parts.h, which begin with a comma. The object must have a member
  // already.
  JsonBuilder& Members(std::string_view members);

  // These two return what has been written, without and with a line end.
  std::string Json() const;
  std::string Line() const { return Json() + '\n'; }

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pmud
