// What a replay's filter can do that a live one cannot be compared with.
#include "client/filter/sample_filter.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace pmud {
namespace {

// Returns whether the filter matches a sample whose only field has this name and value.
bool MatchesSampleWith(const std::string& source, const std::string& name, const Value& value) {
  pb::Header header;
  pb::Field& field = *header.add_probes()->add_fields();
  field.set_name(name);
  field.set_kind(value.blob.empty() ? pb::Field::KIND_SIGNED : pb::Field::KIND_STRING);
  field.set_bytes(value.blob.empty() ? 8 : 1);
  const Result<SampleFilter> filter = SampleFilter::Bind(source, header);
  if (!filter.ok()) return false;
  return filter->Matches({.values = {&value, 1}});
}

TEST(SampleFilter, MayNeedMoreRegistersThanTheKernelHas) {
  std::string any_of_many = "0";
  for (int i = 1; i <= 150; ++i) any_of_many += fmt::format(" || n == {}", i);
  EXPECT_TRUE(MatchesSampleWith(any_of_many, "n", {pb::VALUE_KNOWN, 150}));
  EXPECT_FALSE(MatchesSampleWith(any_of_many, "n", {pb::VALUE_KNOWN, 151}));
}

TEST(SampleFilter, KnowsOfACutStringOnlyWhatItsBeginningDecides) {
  const Value cut{pb::VALUE_CUT, 0, "/etc/pa"};
  EXPECT_TRUE(MatchesSampleWith(R"(path ~ "/etc/*" && path != "/usr")", "path", cut));
  EXPECT_FALSE(MatchesSampleWith(R"(path == "/etc/pa" || path != "/etc/pa")", "path", cut));
}

TEST(SampleFilter, FindsAValueThatIsNamedByItsExpression) {
  const Value one{pb::VALUE_KNOWN, 1};
  EXPECT_TRUE(MatchesSampleWith("a&&b.c", "a && b->c", one));
  EXPECT_TRUE(MatchesSampleWith("x > 1.5", "x > 1.5", one));
  EXPECT_FALSE(MatchesSampleWith("x > 2.5", "x > 1.5", one));
}

}  // namespace
}  // namespace pmud
