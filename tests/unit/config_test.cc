#include "daemon/config/config.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

namespace pmud {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr std::string_view kSound = R"(allow_group = "root"
[quotas]
memory = "64M"
sessions = 3
[metrics]
listen = "[::1]:9000"
[[probe]]
spec = "/opt/app:ns::Store::put"
returns = true
captures = ["n=arg1:u64"]
filter = """
n > 4K"""
by = ["comm", "retval"]
)";

std::string Fault(std::string_view text) {
  const Result<Config> config = ParseConfig(text, "c");
  return config.ok() ? "none" : config.error().message;
}

void ExpectSound(std::string_view text) {
  const Result<Config> config = ParseConfig(text, "c");
  ASSERT_TRUE(config.ok()) << config.error().message;
  EXPECT_EQ(config->quotas, (QuotaLimits{.sessions = 3, .memory_bytes = 64 << 20}));
  EXPECT_EQ(config->metrics, (Endpoint{"::1", 9000}));
  EXPECT_THAT(config->probes, ElementsAre(ProbeConfig{.name = "/opt/app:ns::Store::put",
                                                      .file = "/opt/app",
                                                      .where = "ns::Store::put",
                                                      .returns = true,
                                                      .captures = {"n=arg1:u64"},
                                                      .filter = "n > 4K",
                                                      .by = {"comm", "retval"}}));
  EXPECT_THAT(config->spec_lines, ElementsAre(8));
}

std::string With(char from, std::string_view to, std::string_view text = kSound) {
  std::string changed;
  for (const char c : text) changed += c == from ? to : std::string_view(&c, 1);
  return changed;
}

TEST(Configs, ReadTheSameHoweverTheyWereSaved) {
  ExpectSound(kSound);
  ExpectSound(kSound.substr(0, kSound.size() - 1));
  ExpectSound(With('\n', "\r"));
  ExpectSound("\xef\xbb\xbf" + With('\n', "\r\n"));
  ExpectSound(std::string(kSound) + "\u00a0# caf\u00e9\n");
  ExpectSound(std::string(kSound) + "# caf\xe9\n");
  std::string wide = "\xff\xfe";
  for (const char c : With('\n', "\r\n")) wide += {c, 0};
  ExpectSound(wide);
}

TEST(Configs, ServeMetricsOnlyIfAskedAndThenOnLoopback) {
  EXPECT_FALSE(ParseConfig("", "c")->metrics);
  EXPECT_EQ(ParseConfig("[metrics]", "c")->metrics, (Endpoint{"127.0.0.1", 9464}));
  EXPECT_EQ(ParseConfig("metrics.listen = ':80'", "c")->metrics, (Endpoint{"127.0.0.1", 80}));
}

TEST(Configs, NameTheLineAndTheFix) {
  const std::string probe = "[[probe]]\nspec = 'libc:read'\n";
  for (const auto& [text, start] : std::initializer_list<std::pair<std::string, std::string>>{
           {"\n\nx = ", "c:3: this is not TOML"},
           {"[metrcs]", R"(c:1: there is no key "metrcs" here. Did you mean "metrics"?)"},
           {"[probe]", "c:1: begin each probe with [[probe]]"},
           {"\n[[probe]]", "c:2: a probe needs a spec"},
           {"[quotas]\nsessions = -1", "c:2: sessions must be a whole number"},
           {"[quotas]\nprobes = 4.096", "c:2: probes must be a whole number"},
           {"[metrics]\nlisten = ':65536'", "c:2: listen: the port must be"},
           {"allow_group = 'no such'", "c:1: allow_group: there is no group"},
           {probe + probe, "c:3: two probes are named"},
           {probe + "returns = 'yes'", "c:3: returns must be true or false"},
           {probe + "by = ['pid']", "c:3: by has no \"pid\""},
           {probe + "captures = ['le=arg0:int']\nby = ['le']", "c:4: \"le\" cannot be a label"},
           {probe + "filter = 'a >'", "c:3: "}}) {
    EXPECT_THAT(Fault(text), StartsWith(start));
  }
}

TEST(Configs, RefuseWhatWouldOverflowTheStack) {
  EXPECT_THAT(Fault("a = " + std::string(100'000, '[')), HasSubstr("depth"));
  EXPECT_THAT(Fault(With('.', "a.", std::string(100'000, '.')) + "a = 1"), HasSubstr("dots"));
}

TEST(Configs, ThatAreDamagedAreReadOrRefusedWithALine) {
  std::mt19937 random(1);
  for (int i = 0; i < 3000; ++i) {
    std::string text(kSound);
    for (int k = 0; k <= i % 3; ++k) text[random() % text.size()] = static_cast<char>(random());
    EXPECT_THAT(Fault(text), ::testing::MatchesRegex("none|c:[1-9][0-9]?: [^\n]+"));
  }
}

}  // namespace
}  // namespace pmud
