// Names and numbers, on their way in and out.
#include "common/text.h"

#include <gtest/gtest.h>

#include <random>

#include "client/views/parts/json_builder.h"
#include "client/views/parts/json_parts.h"
#include "common/os/system_lookup.h"
#include "common/quantities.h"
#include "symbolizer/names/source_name.h"

namespace pmud {
namespace {

TEST(Printable, KeepsTextAndEscapesAllElse) {
  EXPECT_EQ(Printable("größe 名 😀"), "größe 名 😀");
  EXPECT_EQ(Printable("\x1b\x7f\xc2\x9b"), R"(\x1b\x7f\xc2\x9b)");
  EXPECT_EQ(Printable("\xc0\xaf\xed\xa0\x80\xe2\x82"), R"(\xc0\xaf\xed\xa0\x80\xe2\x82)");
  EXPECT_EQ(Printable(std::string{'\xe2', '\x80', '\xae'}), R"(\xe2\x80\xae)");
}

TEST(Printable, AndJsonStringLetNoControlOrBadByteThrough) {
  std::mt19937 random(1);
  for (int i = 0; i < 20'000; ++i) {
    std::string bytes(1 + random() % 6, 0);
    for (char& byte : bytes) byte = static_cast<char>(random());
    for (const std::string& text : {Printable(bytes), JsonString(bytes)})
      ASSERT_EQ(Printable(text), text);
  }
}

TEST(Utf8, EndsWhereUnicodeDoes) {
  EXPECT_EQ(Utf8Length("\xf4\x8f\xbf\xbf and more"), 4);
  EXPECT_EQ(CodePointOf("\xf4\x8f\xbf\xbf"), 0x10ffff);
  for (const char* malformed : {"", "\x80", "\xf4\x90\x80\x80", "\xf0\x8f\xbf\xbf", "\xe0\x9f\xbf"})
    EXPECT_EQ(Utf8Length(malformed), 0);
  // The rest of the character lies just beyond the text.
  EXPECT_EQ(Utf8Length(std::string_view("\xe2\x82\xac", 2)), 0);
}

TEST(JsonBuilder, MixesItsOwnMembersWithRenderedOnes) {
  JsonBuilder json;
  json.BeginObject().Key("a\n").Text("\xff").Members(R"(,"pid":7)").Members("");
  json.Key("b").BeginArray().Text("").TextOrNull("").Number(UINT64_MAX).Number(std::nullopt);
  json.Raw("-1.5").Bool(true).EndArray().EndObject();
  EXPECT_EQ(json.Json(),
            R"({"a\u000a":"\\xff","pid":7,"b":["",null,18446744073709551615,null,-1.5,true]})");
}

TEST(Quantities, AreReadExactly) {
  EXPECT_EQ(*ParseDuration("0.1s"), 100'000'000);
  EXPECT_EQ(*ParseDuration("2"), 2'000'000'000);
  EXPECT_EQ(*ParseDuration("1.5m"), 90'000'000'000);
  EXPECT_EQ(*ParseSize("64KiB"), 65536);
  EXPECT_EQ(*ParseSize("1.5 M"), 3 << 19);
  EXPECT_EQ(*ParseCount("1.5k"), 1500);
  for (const char* bad :
       {"", ".", "-1", "1.5", "1e3", "1.2.3k", "99999999999999999999", "18446744073709552k"}) {
    EXPECT_FALSE(ParseCount(bad).ok()) << bad;
  }
}

TEST(Quantities, AreWrittenWithThreeDigits) {
  EXPECT_EQ(FormatDuration(999), "999ns");
  EXPECT_EQ(FormatDuration(81'234), "81.2us");
  EXPECT_EQ(FormatDuration(999'700), "1.00ms");
  EXPECT_EQ(FormatDuration(7'200'000'000'000), "7200s");
  EXPECT_EQ(WithCommas(1'234'567), "1,234,567");
}

TEST(NamesLibrary, TakesShortNamesButNotOtherLibraries) {
  for (const char* name : {"libc", "libc.so", "libc.so.6"})
    EXPECT_TRUE(NamesLibrary(name, "libc.so.6"));
  EXPECT_TRUE(NamesLibrary("libc", "libc-2.31.so"));
  EXPECT_TRUE(NamesLibrary("libstdc++.so.6", "libstdc++.so.6.0.30"));
  for (const char* file : {"libcap.so.2", "libc-client.so.1", "libc.something"})
    EXPECT_FALSE(NamesLibrary("libc", file));
  EXPECT_FALSE(NamesLibrary("libc.so.6", "libc.so.60"));
}

TEST(SourceName, DropsWhatTheCompilerAdded) {
  EXPECT_EQ(FrameName("parse.constprop.0.isra.0"), "parse");
  EXPECT_EQ(FrameName("parse.part.0.cold"), "parse.cold");
  EXPECT_EQ(ToSourceName("parse.part.0").fragment, Fragment::kPart);
  EXPECT_EQ(ToSourceName("_ZN3app4nameB5cxx11Ei.isra.0").signature, "app::name(int)");
  EXPECT_EQ(FrameName("_ZN4demo3run17h0123456789abcdefE"), "demo::run");
  for (const char* go : {"main.(*T).Run", "main.init.0", "main.part", "main.main.func1.2"})
    EXPECT_EQ(FrameName(go), go);
}

}  // namespace
}  // namespace pmud
