#include "client/views/parts/json_builder.h"

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include "client/views/parts/json_parts.h"

namespace pmud {

struct JsonBuilder::State {
  rapidjson::StringBuffer buffer;
  rapidjson::Writer<rapidjson::StringBuffer> writer{buffer};
};

JsonBuilder::JsonBuilder() : state_(std::make_unique<State>()) {}
JsonBuilder::~JsonBuilder() = default;

JsonBuilder& JsonBuilder::BeginObject() {
  state_->writer.StartObject();
  return *this;
}

JsonBuilder& JsonBuilder::EndObject() {
  state_->writer.EndObject();
  return *this;
}

JsonBuilder& JsonBuilder::BeginArray() {
  state_->writer.StartArray();
  return *this;
}

JsonBuilder& JsonBuilder::EndArray() {
  state_->writer.EndArray();
  return *this;
}

// To RapidJSON, a key is a string that stands where a key is due.
JsonBuilder& JsonBuilder::Key(std::string_view name) { return Text(name.empty() ? "?" : name); }

JsonBuilder& JsonBuilder::Text(std::string_view text) {
  return Raw(text.empty() ? R"("")" : JsonString(text));
}

JsonBuilder& JsonBuilder::TextOrNull(std::string_view text) {
  return text.empty() ? Null() : Text(text);
}

JsonBuilder& JsonBuilder::Number(std::optional<uint64_t> number) {
  if (!number) return Null();
  state_->writer.Uint64(*number);
  return *this;
}

JsonBuilder& JsonBuilder::Bool(bool value) {
  state_->writer.Bool(value);
  return *this;
}

JsonBuilder& JsonBuilder::Null() {
  state_->writer.Null();
  return *this;
}

// RapidJSON uses the type only to check that a key is a string.
JsonBuilder& JsonBuilder::Raw(std::string_view json) {
  state_->writer.RawValue(json.data(), json.size(), rapidjson::kStringType);
  return *this;
}

JsonBuilder& JsonBuilder::Members(std::string_view members) {
  members.copy(state_->buffer.Push(members.size()), members.size());
  return *this;
}

std::string JsonBuilder::Json() const {
  return {state_->buffer.GetString(), state_->buffer.GetSize()};
}

}  // namespace pmud
