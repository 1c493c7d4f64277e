// A kernel's name is taken from its object's memory only on good evidence.
#include "client/opencl/calls/kernel_names.h"

#include <gmock/gmock.h>

#include "client/opencl/functions.h"

namespace pmud {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr std::string_view kSource =
    "kernel void add(int a) {}\nKERNEL(mul)\nvoid helper (void) {}";

// Each column is what one word points to, in each kernel.
std::vector<std::string> Names(const std::vector<std::vector<const char*>>& columns,
                               bool is_count_known = true) {
  std::vector<std::optional<std::string_view>> words(columns[0].size() * kKernelWords);
  for (size_t word = 0; word < columns.size(); ++word) {
    for (size_t kernel = 0; kernel < columns[word].size(); ++kernel)
      words[kernel * kKernelWords + 3 * word] = columns[word][kernel];
  }
  return NamesFromWords(words, kSource, is_count_known);
}

TEST(KernelNames, AreTheWordThatNamesEachKernelOfTheProgram) {
  EXPECT_THAT(Names({{"\x80U", "\x90U"}, {"mul", "add"}, {"U", "V"}, {"mul", "add"}}),
              ElementsAre("mul", "add"));
  EXPECT_THAT(Names({{"add", "mul", ""}}, false), ElementsAre("add", "mul"));
}

TEST(KernelNames, AreUnknownWhereThereIsDoubt) {
  EXPECT_THAT(Names({{"add", "add"}}), IsEmpty());
  EXPECT_THAT(Names({{"add", ""}}), IsEmpty());
  EXPECT_THAT(Names({{"dd", "kernel"}}), IsEmpty());
  EXPECT_THAT(Names({{"add"}, {"helper"}}), IsEmpty());
}

}  // namespace
}  // namespace pmud
