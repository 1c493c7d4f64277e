// A recording may hold any tree of parts and any bytes. Whatever passes the check can be shown.
#include "trace/contents.h"

#include <gtest/gtest.h>

#include <random>

#include "client/views/parts/contents_text.h"
#include "client/views/parts/value_text.h"

namespace pmud {
namespace {

pb::Field RandomPart(std::mt19937& random, int depth) {
  pb::Field part;
  part.set_form(
      static_cast<pb::Field::Form>(depth == 0 ? 0 : random() % pb::Field::Form_ARRAYSIZE));
  part.set_kind(static_cast<pb::Field::Kind>(random() % pb::Field::Kind_ARRAYSIZE));
  part.set_bytes(std::array{0, 1, 1, 2, 3, 4, 8, 16}[random() % 8]);
  part.set_is_array(random() % 8 == 0);
  part.set_label(random() % 2 == 0 ? "{} {}" : "");
  part.set_most(random() % 2 == 0 ? 3 : UINT32_MAX);
  if (random() % 2 == 0) part.set_when(random() % 2);
  if (part.form() == pb::Field::FORM_PLAIN) return part;
  for (int i = static_cast<int>(random() % 3); i > 0; --i)
    *part.add_parts() = RandomPart(random, depth - 1);
  return part;
}

TEST(Contents, AnyBytesOfAnyValidPartsCanBeShown) {
  std::mt19937 random(21);  // NOLINT(cert-msc51-cpp)
  int shown = 0;
  for (int i = 0; i < 3000; ++i) {
    pb::Field field;
    field.set_kind(pb::Field::KIND_BYTES);
    *field.add_parts() = RandomPart(random, 3);
    if (!HasValidParts(field)) continue;
    // Mostly zeros, so that states are known and counts are small.
    std::string bytes(random() % 64, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random() % 16 == 0 ? random() % 4 : 0);
    const Value value{.state = pb::VALUE_KNOWN, .blob = bytes};
    const std::string json = JsonValue(field, value);
    const Contents contents = ReadContents(field, value);
    if (!contents.root.value.is_known()) {
      EXPECT_EQ(json, "null");
      EXPECT_FALSE(UnknownPartsOf(contents.root, "v").empty());
    }
    EXPECT_EQ(ValueText(field, value).ends_with("...(cut)"), contents.is_cut);
    ++shown;
  }
  EXPECT_GT(shown, 1000);
}

}  // namespace
}  // namespace pmud
