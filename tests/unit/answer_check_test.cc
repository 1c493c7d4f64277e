#include "daemon/symbols/answer_check.h"

#include <gmock/gmock.h>

#include "common/limits.h"

namespace pmud {
namespace {

TEST(SymbolizerAnswers, MustHaveABodyForEachOffset) {
  sym::Question question;
  question.mutable_bodies()->add_offsets(0x1000);
  sym::Answer answer;
  EXPECT_FALSE(ValidateAnswer(question, answer).ok());
  answer.mutable_bodies()->add_bodies();
  EXPECT_TRUE(ValidateAnswer(question, answer).ok());
  answer.mutable_bodies()->add_bodies();
  EXPECT_FALSE(ValidateAnswer(question, answer).ok());
}

TEST(SymbolizerAnswers, LoseSurplusDescriptionsAndOverlongNames) {
  sym::Question question;
  question.mutable_describe()->add_points();
  sym::Answer answer;
  sym::Descriptions& descriptions = *answer.mutable_descriptions();
  descriptions.add_descriptions()->add_locations()->set_function(
      std::string(kMaxNameBytes + 1, 'f'));
  descriptions.add_descriptions();
  ASSERT_TRUE(ValidateAnswer(question, answer).ok());
  ASSERT_EQ(descriptions.descriptions_size(), 1);
  EXPECT_EQ(descriptions.descriptions(0).locations(0).function().size(), kMaxNameBytes);
}

TEST(SymbolizerAnswers, LoseExportsThatWereNotAskedAbout) {
  sym::Question question;
  question.mutable_exports()->add_names("malloc");
  sym::Answer answer;
  answer.mutable_exported()->add_names("free");
  answer.mutable_exported()->add_names("malloc");
  ASSERT_TRUE(ValidateAnswer(question, answer).ok());
  EXPECT_THAT(answer.exported().names(), testing::ElementsAre("malloc"));
}

}  // namespace
}  // namespace pmud
