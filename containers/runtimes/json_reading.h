// Reads the JSON of a container runtime. A member that is missing, or has another type, is empty.
#pragma once

#include <rapidjson/document.h>

#include <string>

#include "common/result.h"

namespace pmud {

inline Result<> ParseJson(const std::string& text, rapidjson::Document& document) {
  // Without this flag, deep nesting would overflow the stack.
  document.Parse<rapidjson::kParseIterativeFlag>(text.data(), text.size());
  if (document.HasParseError()) return Fail("it is not JSON");
  return Ok{};
}

inline const rapidjson::Value& JsonMember(const rapidjson::Value& object, const char* name) {
  static const rapidjson::Value null;
  if (!object.IsObject()) return null;
  const auto member = object.FindMember(name);
  return member != object.MemberEnd() ? member->value : null;
}

inline std::string JsonText(const rapidjson::Value& value) {
  return value.IsString() ? std::string(value.GetString(), value.GetStringLength()) : "";
}

inline rapidjson::Value::ConstArray JsonElements(const rapidjson::Value& value) {
  static const rapidjson::Value empty(rapidjson::kArrayType);
  return (value.IsArray() ? value : empty).GetArray();
}

}  // namespace pmud
