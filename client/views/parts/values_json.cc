#include "client/views/parts/values_json.h"

#include "client/views/parts/contents_text.h"
#include "client/views/parts/json_parts.h"
#include "client/views/parts/value_text.h"

namespace pmud {
namespace {

class ValueGroups {
 public:
  // `has_internals` says whether the members of the value's own struct stand for it in args.
  void Add(const pb::Field& field, const Value& value, bool has_internals) {
    if (HasContents(field)) return AddContents(field, value, has_internals);
    const std::string json = JsonValue(field, value);
    AddPlain(field, json);
    if (field.is_container()) contents_ += ',' + JsonKey(field.name()) + json;
    if (!value.is_known()) AddMissing(field.name(), WhyUnknown(field, value));
    if (value.state == pb::VALUE_CUT) cut_ += ',' + JsonString(field.name());
    if (field.role() == pb::Field::ROLE_ONLY_RESULT) results_ = '[' + json + ']';
  }

  void AppendTo(bool has_returns, std::string& out) const {
    AppendGroup("args", "{}", args_, out);
    if (has_returns) out += R"(,"retval":)" + retval_;
    if (!results_.empty()) out += R"(,"results":)" + results_;
    AppendGroup("contents", "{}", contents_, out);
    AppendGroup("missing", "{}", missing_, out);
    AppendGroup("cut", "[]", cut_, out);
  }

 private:
  void AddPlain(const pb::Field& field, const std::string& json) {
    if (field.is_retval()) {
      retval_ = json;
    } else if (field.role() == pb::Field::ROLE_ALL_RESULTS) {
      results_ = json;
    } else {
      args_ += ',' + JsonKey(field.name()) + json;
    }
  }

  void AddMissing(std::string_view name, std::string_view why) {
    missing_ += ',' + JsonKey(name) + JsonString(why);
  }

  void AddContents(const pb::Field& field, const Value& value, bool has_internals) {
    const Contents contents = ReadContents(field, value);
    const std::string json = ContentsJson(contents.root);
    if (IsSingleValue(field.parts(0)) || field.role() == pb::Field::ROLE_ALL_RESULTS) {
      AddPlain(field, json);
    } else {
      contents_ += ',' + JsonKey(field.name()) + json;
      if (!has_internals) AddPlain(field, "null");
      if (!has_internals && contents.root.value.is_known())
        AddMissing(field.name(), "it is in contents");
    }
    for (const UnknownPart& part : UnknownPartsOf(contents.root, field.name()))
      AddMissing(part.path, part.why);
    if (contents.is_cut) cut_ += ',' + JsonString(field.name());
    if (field.role() == pb::Field::ROLE_ONLY_RESULT) results_ = '[' + json + ']';
  }

  std::string args_;
  std::string retval_ = "null";
  std::string results_;
  std::string contents_;
  std::string missing_;
  std::string cut_;
};

}  // namespace

void AppendValuesJson(const pb::Header& header, const Sample& sample, std::string& out) {
  const auto& fields = header.probes(static_cast<int>(sample.probe)).fields();
  ValueGroups groups;
  for (int i = 0; i < fields.size(); ++i) {
    const bool has_internals =
        i + 1 < fields.size() && fields[i + 1].role() == pb::Field::ROLE_INTERNAL;
    groups.Add(fields[i], sample.values[i], has_internals);
  }
  groups.AppendTo(header.has_returns(), out);
}

}  // namespace pmud
