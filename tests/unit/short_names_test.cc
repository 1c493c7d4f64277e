// Names that are as short as is unambiguous, and cuts that are marked.
#include "client/views/parts/short_names.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "common/probe_names.h"
#include "common/text.h"

namespace pmud {
namespace {

using ::testing::ElementsAre;

struct NamedProbe {
  std::string file;
  std::string function;
  std::string path;
};

std::vector<std::string> NamesOf(const std::vector<NamedProbe>& probes, ShowFile show_file) {
  pb::Header header;
  for (const NamedProbe& named : probes) {
    pb::Probe& probe = *header.add_probes();
    probe.set_file(named.file);
    probe.set_function(named.function);
    probe.set_path(named.path.empty() ? named.file : named.path);
  }
  return ShortProbeNames(header, show_file);
}

TEST(ShortNames, LeaveOutAFileThatWouldRepeat) {
  const std::vector<NamedProbe> two{{"/srv/bin/shop-server", "f"}, {"/srv/bin/shop-server", "g"}};
  EXPECT_THAT(NamesOf(two, ShowFile::kIfUseful), ElementsAre("f", "g"));
  EXPECT_THAT(NamesOf(two, ShowFile::kAlways), ElementsAre("shop-server:f", "shop-server:g"));
  EXPECT_THAT(NamesOf({{"libc", "f"}, {"libc", "g"}}, ShowFile::kIfUseful),
              ElementsAre("libc:f", "libc:g"));
  EXPECT_THAT(NamesOf({{"./shop", "f"}}, ShowFile::kIfUseful), ElementsAre("./shop:f"));
}

TEST(ShortNames, KeepWhatTellsFilesApart) {
  const std::vector<NamedProbe> probes{
      {"/srv/old/bin/shop", "f"}, {"/srv/new/bin/shop", "f"}, {"libc", "g", "/lib/libc.so.6"}};
  EXPECT_THAT(NamesOf(probes, ShowFile::kIfUseful),
              ElementsAre("old/bin/shop:f", "new/bin/shop:f", "libc:g"));
  EXPECT_THAT(NamesOf(probes, ShowFile::kIfAmbiguous),
              ElementsAre("old/bin/shop:f", "new/bin/shop:f", "g"));
  EXPECT_THAT(
      NamesOf({{"libz", "f", "/a/libz.so"}, {"libz", "f", "/b/libz.so"}}, ShowFile::kAlways),
      ElementsAre("a/libz.so:f", "b/libz.so:f"));
}

TEST(ShortNames, DifferWheneverTheProbesDo) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::set<std::pair<std::string, std::string>> distinct;
    for (int i = 0; i < 5; ++i) {
      std::string file;
      for (uint32_t parts = 1 + random() % 3; parts > 0; --parts)
        file += random() % 2 ? "/a" : "/b";
      distinct.emplace(random() % 2 ? file : file.substr(1), random() % 2 ? "f" : "g");
    }
    std::vector<NamedProbe> probes;
    probes.reserve(distinct.size());
    for (const auto& [file, function] : distinct) probes.push_back({file, function});
    for (const ShowFile show : {ShowFile::kAlways, ShowFile::kIfUseful, ShowFile::kIfAmbiguous}) {
      const std::vector<std::string> names = NamesOf(probes, show);
      ASSERT_EQ(std::set(names.begin(), names.end()).size(), probes.size());
    }
  }
}

TEST(Notices, NameAFileOnceAndStayShortWhateverTheNames) {
  EXPECT_EQ(SeveralProbes({"/srv/shop:f", "/srv/shop:ns::g", "libc:h"}), "shop:f, ns::g, libc:h");
  const std::string list = Several(std::vector(9, "f<" + std::string(900, 'T') + ">"));
  EXPECT_THAT(list, testing::MatchesRegex("f<T{50,60}\\.\\.\\.T{50,60}> and 8 more"));
}

TEST(CutToWidth, MarksTheCutAndKeepsBothEnds) {
  EXPECT_EQ(CutToWidth("slow_flush", 10), "slow_flush");
  EXPECT_EQ(CutToWidth("./shopd:slow_flush", 12), "./sh...flush");
  EXPECT_EQ(CutToWidth("名名名名名名", 9), "名...名");
  EXPECT_EQ(WidthOf("größe 名"), 8);
}

TEST(CutToWidth, NeverOverflowsOrSplitsACharacter) {
  const std::string text = "größe_名名_😀_end";
  for (size_t width = 0; width < 20; ++width) {
    const std::string cut = CutToWidth(text, width);
    EXPECT_LE(WidthOf(cut), width);
    EXPECT_EQ(Printable(cut), cut);
  }
}

}  // namespace
}  // namespace pmud
