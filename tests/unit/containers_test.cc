#include <gmock/gmock.h>

#include <random>

#include "containers/container_list.h"
#include "containers/label_selector.h"

namespace pmud {
namespace {

using PodLabels = std::map<std::string, std::string>;

TEST(ContainerIds, AreFoundInTheCgroupsOfEachRuntime) {
  const std::string id = std::string(32, 'a') + std::string(32, '7');
  for (const char* form :
       {"{}", "docker-{}.scope", "libpod-{}", "libpod-{}.scope", "crio-{}.scope",
        "libpod-payload-{}", "cri-containerd-{}.scope", "kubepods-pod1.slice:cri-containerd:{}"}) {
    EXPECT_EQ(ContainerIdIn(fmt::format(fmt::runtime(form), id)), id) << form;
  }
  for (const char* form : {"libpod-conmon-{}.scope", "crio-conmon-{}", "{}.service", "f{}",
                           "run-containerd-{}-rootfs.mount", "init.scope", ""}) {
    EXPECT_EQ(ContainerIdIn(fmt::format(fmt::runtime(form), id)), "") << form;
  }
}

TEST(LabelSelectors, MeanWhatTheyDoInKubernetes) {
  const PodLabels labels{{"app", "web"}, {"example.com/tier", "front"}, {"empty", ""}};
  for (const char* text :
       {"app=web", "app == web", "app!=db", "zone!=a", "app", "!zone", "empty=", "app in (db, web)",
        "zone notin (a)", " app=web , example.com/tier=front", "app in (web,db),!zone"}) {
    EXPECT_TRUE(LabelSelector::Parse(text)->Matches(labels)) << text;
  }
  for (const char* text : {"app=db", "app=", "app!=web", "zone", "!app", "zone in (a)",
                           "zone=", "app notin (db,web)", "app=web,zone=a", "app=Web"}) {
    EXPECT_FALSE(LabelSelector::Parse(text)->Matches(labels)) << text;
  }
}

TEST(LabelSelectors, RefuseWhatIsMalformed) {
  for (const char* text : {"", " ", "=web", "app=web,", "app web", "app: web", "app in web",
                           "app in (web", "!app=web", "app=w*", "app=web tier=a", "app>1"}) {
    EXPECT_FALSE(LabelSelector::Parse(text).ok()) << text;
  }
}

TEST(LabelSelectors, ARequirementAndItsOppositeNeverAgree) {
  std::mt19937 random(22);
  const auto word = [&] { return std::string(1, static_cast<char>('a' + random() % 3)); };
  for (int round = 0; round < 500; ++round) {
    const PodLabels labels{{word(), word()}, {word(), word()}};
    const auto matches = [&](const std::string& text) {
      return LabelSelector::Parse(text)->Matches(labels);
    };
    const std::string key = word();
    const std::string first = word();
    const std::string second = word();
    const bool is_in = matches(fmt::format("{} in ({},{})", key, first, second));
    EXPECT_NE(matches(key), matches('!' + key));
    EXPECT_NE(is_in, matches(fmt::format("{} notin ({},{})", key, first, second)));
    EXPECT_NE(is_in, matches(fmt::format("{0}!={1},{0}!={2}", key, first, second)));
  }
}

}  // namespace
}  // namespace pmud
