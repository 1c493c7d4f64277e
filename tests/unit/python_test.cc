// The daemon's and the symbolizer's parts of Python's frames, mostly on input that no engine would
// send.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "common/os/fd.h"
#include "daemon/stacks/python/piece_store.h"
#include "daemon/stacks/python/placement.h"
#include "symbolizer/module/module.h"
#include "symbolizer/python/python_code.h"
#include "symbolizer/python/python_file.h"
#include "symbolizer/python/python_loop.h"

namespace pmud {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using enum PythonRole;

constexpr uint32_t kUnknown = 99;

uint64_t AddPiece(PieceStore& store, uint64_t previous, uint64_t word) {
  const pmud_python_piece piece{.previous = previous, .count = 1, .words = {word}};
  store.Add(piece);
  return pmud_python_piece_id(&piece);
}

TEST(PythonPieces, LastUntilTheEpochAfterTheirOwnHasEnded) {
  PieceStore store(1000);
  const uint64_t id = AddPiece(store, AddPiece(store, 0, 1), 2);
  uint64_t word = 100;
  while (store.epoch() < 1) AddPiece(store, 0, ++word);
  EXPECT_THAT(store.Stream(id), ElementsAre(1, 2));
  const uint64_t sent_again = AddPiece(store, 0, 1);
  while (store.epoch() < 2) AddPiece(store, 0, ++word);
  EXPECT_THAT(store.Stream(id), IsEmpty());
  EXPECT_THAT(store.Stream(sent_again), ElementsAre(1));
}

TEST(PythonPieces, MakeNoStreamThatLacksItsStartOrIsEndless) {
  PieceStore store;
  EXPECT_THAT(store.Stream(AddPiece(store, 12345, 1)), IsEmpty());
  uint64_t id = 0;
  for (int i = 0; i < 2000; ++i) id = AddPiece(store, id, i);
  EXPECT_THAT(store.Stream(id), IsEmpty());
}

std::vector<uint32_t> Merged(const std::vector<PythonRole>& roles,
                             const std::vector<uint64_t>& starts, const PythonStack& python) {
  std::vector<uint32_t> native(roles.size());
  std::iota(native.begin(), native.end(), 0);
  std::vector<uint32_t> merged;
  PythonPlacement().Merge({native, roles, starts}, python, kUnknown, merged);
  return merged;
}

TEST(PythonPlaces, AreFoundAcrossASignalStackAndInAnUnnamedPartOfTheLoop) {
  const uint64_t below = -uint64_t{9000};
  EXPECT_THAT(
      Merged({kNone, kInLoop, kNone, kInInterpreter, kNone}, {0, 16, 200, below, below + 90},
             {.frames = {10, 11, 12}, .runs = {{100, 2}, {below + 8, 3}}}),
      ElementsAre(0, 10, 11, 1, 2, 12, 3, 4));
}

TEST(PythonPlaces, AreNeverGuessed) {
  EXPECT_THAT(Merged({kNone, kInLoop, kNone, kInLoop, kNone}, {0, 16, 200, 300, 400},
                     {.frames = {10, 11}, .runs = {{250, 1}, {350, 2}}}),
              ElementsAre(0, kUnknown, 1, 2, 11, 3, 4));
}

TEST(PythonPlaces, LeaveTheProbeFirst) {
  EXPECT_THAT(Merged({kInInterpreter, kNone}, {0, 100}, {.frames = {10}, .runs = {{50, 1}}}),
              ElementsAre(0, 10, 1));
}

TEST(PythonLines, OfATableThatIsCutShortAreRightOrUnknown) {
  // Two units on the first line, one 100 lines on, one with no line, and one a line back.
  const std::string table("\x81\x00\xe8\x48\x03\xf8\xe8\x03", 8);
  const std::vector<uint32_t> lines{7, 7, 107, 0, 106, 0};
  for (size_t unit = 0; unit < lines.size(); ++unit) {
    const auto offset = static_cast<int32_t>(2 * unit);
    EXPECT_EQ(PythonLineAt(table, 7, offset), lines[unit]);
    for (size_t bytes = 0; bytes < table.size(); ++bytes)
      EXPECT_THAT(PythonLineAt(table.substr(0, bytes), 7, offset), testing::AnyOf(0, lines[unit]));
  }
}

// GCC makes cold fragments only on x86-64.
#ifdef __x86_64__
TEST(PythonLoops, IncludeTheColdFragmentOfDebiansStrippedInterpreter) {
  const std::string path = "/usr/bin/python3";
  Module module(*ElfFile::Open(*OpenRegularFile(path), path, ElfFile::Purpose::kCode), path);
  sym::Python python = FindPython(module.file());
  ASSERT_NE(python.description(), "");
  FindPythonLoop(module.file(), module.symbols(), python);

  std::vector<std::string> names;
  for (const sym::FileRange& part : python.loop()) {
    sym::CodePoint inside;
    inside.set_kind(sym::CodePoint::KIND_RETURN_ADDRESS);
    inside.set_offset(part.offset() + 1);
    const sym::Description description = module.Describe(inside);
    names.push_back(description.locations().empty() ? "" : description.locations(0).function());
  }
  // It has a name only where the interpreter's debug package is installed.
  EXPECT_THAT(names, ElementsAre("_PyEval_EvalFrameDefault",
                                 testing::AnyOf("", "_PyEval_EvalFrameDefault.cold")));
}
#endif

}  // namespace
}  // namespace pmud
