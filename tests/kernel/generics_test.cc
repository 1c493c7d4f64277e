// A generic function's name in the source means all of its instances, and each call is one hit.
#include <cstdlib>

#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

class Generics : public KernelTest {
 protected:
  uint64_t Hits(const std::string& program, const std::string& where,
                const Words& options = {}) const {
    const Words command = Words{"stat", program + ":" + where} + options + Words{"--", program};
    return RunJson(command).summary.at("hits");
  }

  // scripts/test --full generics names the newest Go, which then builds the program.
  std::string GoProgram(const std::string& name, const std::string& flags) const {
    const char* go = std::getenv("PMUD_NEWEST_GO");
    if (go == nullptr) return Program(name);
    Shell(fmt::format("{} build -ldflags='{}' -o {} {}", go, flags, name,
                      SourceFile("tests/programs/generics.go")));
    return Path(name);
  }
};

TEST_F(Generics, GoFunctionsAndMethodsCountEachCallOnce) {
  for (const std::string& program :
       {GoProgram("generics_go", ""), GoProgram("generics_go_stripped", "-s -w")}) {
    SCOPED_TRACE(program);
    for (const char* map : {"main.Map", "main.Map[...]", "main.Map[T, U]"})
      EXPECT_EQ(Hits(program, map), 3) << map;
    EXPECT_EQ(Hits(program, "main.Map", {"-r"}), 3);
    EXPECT_EQ(Hits(program, "main.(*Stack).Push"), 3);
    EXPECT_EQ(Hits(program, "main.Stack[...].Len"), 4);
  }
}

TEST_F(Generics, GoCopiesThatWereInlinedCountOnce) {
  EXPECT_EQ(Hits(GoProgram("generics_go", ""), "main.Same"), 3);
}

TEST_F(Generics, GoSuggestsTheNameInTheSourceAndListsTheInstances) {
  const std::string program = GoProgram("generics_go", "");
  EXPECT_THAT(RunClient({"list", program + ":main.Mop"}).err,
              HasSubstr("Did you mean \"main.Map\"?"));
  const std::string listed = RunClient({"list", program + ":main.Map"}).out;
  const size_t start = listed.find("main.Map[go.shape.string");
  ASSERT_NE(start, std::string::npos) << listed;
  EXPECT_EQ(Hits(program, listed.substr(start, listed.find('\n', start) - start)), 1);
}

TEST_F(Generics, RustNamesAreTheSameUnderBothManglings) {
  const Words wheres{"generics::twice",
                     "generics::Stack::push",
                     "generics::Stack<T>::convert",
                     "generics::Stack::inlined",
                     "generics::Stack::clear",
                     "<generics::Stack<T> as generics::Show>::show",
                     "generics::Show::provided",
                     "generics::with_closure::{{closure}}"};
  for (const std::string& program : {Program("generics_rust"), Program("generics_rust_v0")}) {
    for (const std::string& where : wheres) EXPECT_EQ(Hits(program, where), 2) << program << where;
    EXPECT_EQ(Hits(program, "generics::twice", {"-r"}), 2);
  }
}

TEST_F(Generics, RustWithARealTypeMeansOnlyThatInstance) {
  const std::string program = Program("generics_rust_v0");
  EXPECT_EQ(Hits(program, "generics::twice::<u8>"), 1);
  EXPECT_EQ(RunClient({"list", program + ":generics::twice::<i8>"}).status, 1);
}

}  // namespace
}  // namespace pmud::test
