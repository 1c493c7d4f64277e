// A library that exists only in memory, as libstapsdt makes them, can be listed and probed by name.
#include "common/text.h"
#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

class MemoryFiles : public KernelTest {
 protected:
  static Words WithOneLibrary(const std::string& descriptor) {
    return {Program("in_memory"), descriptor, "libshop.so", Program("libshop_marker.so")};
  }

  static Words WithTwoProviders() {
    return {Program("in_memory"), "keep",
            "libstapsdt:shop",    Program("libprovider_shop.so"),
            "libstapsdt:bank",    Program("libprovider_bank.so")};
  }

  // Has the program fire each of its markers with 7.
  Trace Fire(Puppet& program, const Words& arguments) const {
    Tracer tracer(JsonClient(arguments + Words{"-p", program.pid_text()}));
    program.Do("7");
    return tracer.Stop();
  }

  Words List(const Puppet& program, const Words& specs) const {
    const std::string out = RunClient(Words{"list", "-p", program.pid_text()} + specs).out;
    Words lines;
    for (const std::string_view line : Split(out, '\n')) lines.emplace_back(line);
    return lines;
  }
};

TEST_F(MemoryFiles, HaveTheirMarkersUnderEachOfTheirNames) {
  for (const char* descriptor : {"keep", "close"}) {
    Puppet program(WithOneLibrary(descriptor));
    for (const char* file : {"libshop:", "memfd:libshop.so:", "/memfd:libshop.so:", ""}) {
      SCOPED_TRACE(fmt::format("{} {}", descriptor, file));
      const Trace trace = Fire(program, {"probe", std::string(file) + "usdt:shop:order", "--args"});
      ASSERT_THAT(trace.Calls(), ElementsAre("usdt:shop:order(7)"));
      EXPECT_THAT(trace.samples[0].FunctionsUpTo("main"), ElementsAre("order", "fire", "main"));
      EXPECT_EQ(trace.samples[0].stack[0].module, "/memfd:libshop.so");
    }
  }
}

TEST_F(MemoryFiles, AreListedAndSuggestedByNamesThatCanBeTypedBack) {
  Puppet program(WithOneLibrary("close"));
  EXPECT_THAT(List(program, {}), Contains("/memfd:libshop.so"));
  EXPECT_THAT(List(program, {"libshop"}), Contains("libshop:usdt:shop:order"));
  EXPECT_THAT(List(program, {"/memfd:libshop.so"}), Contains("/memfd:libshop.so:order"));
  EXPECT_THAT(List(program, {"*:usdt:shop:*"}), ElementsAre("/memfd:libshop.so:usdt:shop:order"));
  EXPECT_EQ(Fire(program, {"stat", "/memfd:libshop.so:order"}).summary.at("hits"), 1);
  EXPECT_THAT(RunClient({"list", "libshp", "-p", program.pid_text()}).err,
              HasSubstr("Did you mean \"libshop\"?"));
  EXPECT_THAT(RunClient(Words{"stat", "memfd:libshop.so:order", "--"} + WithOneLibrary("keep")).err,
              HasSubstr("no running target has a file in memory"));
}

TEST_F(MemoryFiles, KeepTheirNameWhenGivenByADescriptor) {
  Puppet program(WithOneLibrary("keep"));
  const Trace trace = Fire(program, {"probe", fmt::format("/proc/{}/fd/3:order", program.pid())});
  EXPECT_EQ(trace.samples.at(0).stack.at(0).module, "/memfd:libshop.so");
}

TEST_F(MemoryFiles, OfLibstapsdtAreToldApartByTheirProviders) {
  Puppet program(WithTwoProviders());
  const Words all = List(program, {"libstapsdt"});
  EXPECT_THAT(all, UnorderedElementsAre("/memfd:libstapsdt:shop:usdt:shop:order",
                                        "/memfd:libstapsdt:shop:usdt:shop:refund",
                                        "/memfd:libstapsdt:bank:usdt:bank:order",
                                        "/memfd:libstapsdt:bank:usdt:bank:refund"));
  EXPECT_EQ(List(program, {"/memfd:libstapsdt:bank"}).size(), 2);

  const Trace each = Fire(program, Words{"probe", "--args"} + all);
  EXPECT_THAT(each.Calls(), ElementsAre("usdt:shop:order(7)", "usdt:shop:refund(7)",
                                        "usdt:bank:order(7)", "usdt:bank:refund(7)"));
  for (const JsonRecord& sample : each.samples) {
    EXPECT_THAT(sample.FunctionsUpTo("main"), ElementsAre("", "fire", "main"));
    EXPECT_TRUE(sample.stack_complete);
  }
  for (const char* spec : {"libstapsdt:usdt:bank:refund", "usdt:bank:refund"})
    EXPECT_THAT(Fire(program, {"stat", spec}).HitsByFunction(),
                ElementsAre(Pair("usdt:bank:refund", 1)));
}

TEST_F(MemoryFiles, AreFoundInEachProcess) {
  Puppet first(WithTwoProviders());
  Puppet second(WithTwoProviders());
  Tracer tracer(JsonClient({"stat", "libstapsdt:usdt:shop:order", "--by", "pid", "-p",
                            first.pid_text(), "-p", second.pid_text()}));
  first.Do("1");
  second.Do("1");
  second.Do("2");
  EXPECT_THAT(tracer.Stop().HitsByPid(),
              UnorderedElementsAre(Pair(first.pid(), 1), Pair(second.pid(), 2)));
}

}  // namespace
}  // namespace pmud::test
