// pmuclient opencl, on PoCL.
#include <filesystem>
#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "tests/harness/fixture.h"

namespace pmud::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ContainsRegex;

constexpr const char* kLaunch = "clEnqueueNDRangeKernel";

struct ClTrace : Outcome {
  explicit ClTrace(Outcome outcome) : Outcome(std::move(outcome)) {
    EXPECT_EQ(status, 0) << err;
    objects = JsonLines(out);
    const Json summary = objects.empty() ? Json::object() : objects.back();
    EXPECT_EQ(summary.at("lost"), 0);
    EXPECT_EQ(summary.at("hits"), All("type", "opencl").size());
  }

  std::vector<Json> All(const char* key, const char* value) const {
    std::vector<Json> found;
    std::copy_if(objects.begin(), objects.end(), std::back_inserter(found),
                 [&](const Json& object) { return object.contains(key) && object[key] == value; });
    return found;
  }

  // The values of these keys, as JSON, for each call of a function.
  Words Of(const char* call, const Words& keys) const {
    Words lines;
    for (const Json& object : All("call", call)) {
      std::string& line = lines.emplace_back();
      for (const std::string& key : keys) line += (line.empty() ? "" : " ") + object.at(key).dump();
    }
    return lines;
  }

  std::string KernelLines() const {
    std::string names;
    for (const Json& launch : All("call", kLaunch))
      names += (launch["kernel"].is_null() ? "null" : launch["kernel"].get<std::string>()) + '\n';
    return names;
  }

  std::vector<Json> objects;
};

class OpenCl : public KernelTest {
 protected:
  ClTrace Run(const Words& options, const Words& command) const {
    return ClTrace(RunCommand(JsonClient(Words{"opencl"} + options + Words{"--"} + command)));
  }

  // By name, without the pid.
  std::map<std::string, std::string> Dumped() const {
    std::map<std::string, std::string> files;
    for (const fs::directory_entry& entry : fs::directory_iterator(Path("dump"))) {
      const std::string name = entry.path().filename();
      files[name.substr(name.find('-'))] = ReadWhole(entry.path());
    }
    fs::remove_all(Path("dump"));
    return files;
  }

  static std::string From(const std::string& text, const char* start) {
    return text.substr(text.find(start));
  }
};

using OnPocl = OpenCl;

class OnPoclBuilds : public OpenCl, public ::testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(, OnPoclBuilds, ::testing::Values("opencl", "opencl_loaded"),
                         [](const auto& build) { return build.param; });

TEST_P(OnPoclBuilds, ShowEveryCallExactlyAndChangeNoResult) {
  const Words command{Program(GetParam()), "compute"};
  const std::string untraced = From(RunCommand(command).out, "refused -53\nsum ");
  for (const Words& options : {Words{}, Words{"--device-time", "--lookups", "--stack"}}) {
    const ClTrace trace = Run(options, command);
    EXPECT_THAT(trace.err, HasSubstr(untraced));
    EXPECT_THAT(
        trace.Of(kLaunch, {"seq", "kernel", "work_dim", "global", "local", "offset", "error"}),
        ElementsAre(R"(0 "vadd" 2 [64,32] [8,4] null "CL_SUCCESS")",
                    R"(1 "twice" 3 [16,2,1] null [4,2,0] "CL_SUCCESS")",
                    R"(2 "vadd" 0 null null null "CL_INVALID_WORK_DIMENSION")"));
    const std::vector<Json> launches = trace.All("call", kLaunch);
    EXPECT_THAT(trace.err, HasSubstr(fmt::format(
                               "queue {} program {} event {}\n", launches[0].value("queue", ""),
                               launches[0].value("program", ""), launches[0].value("event", ""))));
    EXPECT_TRUE(launches[1].at("event").is_null() && launches[2].at("event").is_null());
    EXPECT_EQ(launches[1].at("since_first_ns"),
              launches[1].value("time_ns", 0L) - launches[0].value("time_ns", 0L));
    EXPECT_THAT(trace.Of("clEnqueueTask", {"seq", "kernel", "global"}),
                ElementsAre(R"(3 "twice" [1])"));

    EXPECT_THAT(trace.Of("clBuildProgram", {"options"}), ElementsAre(R"("-DUNUSED=1 -w")"));
    EXPECT_THAT(trace.Of("clEnqueueWriteBuffer", {"bytes", "blocking"}), ElementsAre("8192 true"));
    EXPECT_THAT(trace.Of("clEnqueueReadBuffer", {"bytes", "blocking"}), ElementsAre("8192 false"));
    EXPECT_THAT(trace.Of("clEnqueueReadBufferRect", {"bytes"}), ElementsAre("48"));
    EXPECT_THAT(trace.Of("clEnqueueCopyBuffer", {"bytes"}), ElementsAre("100"));
    EXPECT_THAT(trace.Of("clEnqueueMapBuffer", {"bytes", "error"}),
                ElementsAre(R"(64 "CL_SUCCESS")"));
    EXPECT_GT(trace.All("call", "clWaitForEvents").at(0).at("duration_ns"), 0);
    EXPECT_EQ(trace.All("call", "clFinish").size(), 1);

    const Json total = trace.All("kernel", "vadd").back();
    EXPECT_EQ(total.at("launches"), 2);
    EXPECT_EQ(total.at("failed"), 1);
    EXPECT_EQ(total.at("host_ns"),
              launches[0].value("duration_ns", 0L) + launches[2].value("duration_ns", 0L));
    if (options.empty()) {
      EXPECT_FALSE(launches[0].contains("stack") || launches[0].contains("device_ns"));
      continue;
    }
    EXPECT_EQ(total.at("device_ns"), launches[0].at("device_ns"));
    EXPECT_GT(trace.All("call", "clEnqueueWriteBuffer").at(0).at("device").at("end_ns"), 0);
    EXPECT_EQ(launches[0].at("stack").at(1).at("function"), "launch_shapes");
    EXPECT_EQ(trace.All("symbol", kLaunch).size(), GetParam() == std::string("opencl") ? 0 : 3);
  }
}

TEST_P(OnPoclBuilds, SaveSourcesByteForByte) {
  struct Source {
    size_t bytes;
    const char* parts;
    const char* with_lengths;
  };
  std::mt19937 random(7);  // NOLINT(cert-msc51-cpp)
  for (const auto& [bytes, parts, with_lengths] : {Source{1 << 20, "1", "n"},
                                                   {1 << 20, "50000", "n"},
                                                   {1 << 20, "7", "y"},
                                                   {24 << 20, "3", "y"}}) {
    std::string source(bytes, ' ');
    // With its length, a string may hold a NUL.
    for (char& c : source)
      c = static_cast<char>(with_lengths[0] == 'y' ? random() : 1 + random() % 255);
    WriteWhole(Path("source"), source);
    const ClTrace trace = Run({"--dump", Path("dump")},
                              {Program(GetParam()), "source", Path("source"), parts, with_lengths});
    EXPECT_THAT(trace.Of("clCreateProgramWithSource", {"bytes"}),
                ElementsAre(std::to_string(bytes)));
    EXPECT_TRUE(Dumped().at("-0.cl") == source) << bytes << " in " << parts;
  }
}

TEST_F(OnPocl, ASourceOverTheLimitIsMarkedAsCut) {
  WriteWhole(Path("source"), std::string(33 << 20, ' '));
  const ClTrace trace =
      Run({"--dump", Path("dump")}, {Program("opencl"), "source", Path("source"), "1", "n"});
  EXPECT_THAT(trace.err, HasSubstr("is not saved whole: it is over the limit of 32.0MiB"));
  EXPECT_THAT(trace.Of("clCreateProgramWithSource", {"bytes"}), ElementsAre("null"));
  EXPECT_EQ(Dumped().at("-0.cl.cut").size(), 32 << 20);
}

TEST_F(OnPocl, SavesBinariesAndOptions) {
  const ClTrace trace =
      Run({"--dump", Path("dump")}, {Program("opencl"), "binary", Path("binary")});
  const auto files = Dumped();
  EXPECT_EQ(files.size(), 4);
  EXPECT_THAT(files.at("-0.cl"), HasSubstr("+= 3; }\nkernel void twice"));
  EXPECT_EQ(files.at("-0.options"), "-DUNUSED=1 -w");
  EXPECT_TRUE(files.at("-1.bin") == ReadWhole(Path("binary")));
  EXPECT_EQ(files.at("-1.options"), "");
  EXPECT_THAT(trace.err, HasSubstr(trace.KernelLines()));
}

TEST_F(OnPocl, NamesKernelsThatWereMadeAllAtOnceOrCloned) {
  const ClTrace trace = Run({}, {Program("opencl"), "all"});
  EXPECT_EQ(trace.All("call", kLaunch).size(), 8);
  EXPECT_THAT(trace.err, HasSubstr(trace.KernelLines()));
}

TEST_F(OnPocl, NamesStayRightThroughThreadsAndReusedHandles) {
  const std::map<std::string, int> sizes{{"vadd", 1}, {"twice", 2}, {"zero", 3}};
  const std::vector<Json> launches = Run({}, {Program("opencl"), "churn"}).All("call", kLaunch);
  ASSERT_EQ(launches.size(), 3 + 4 * 2200);
  std::map<std::string, std::set<std::string>> names_of_handles;
  for (const Json& launch : launches) {
    ASSERT_EQ(launch.at("global").at(0), sizes.at(launch.at("kernel"))) << launch;
    names_of_handles[launch.at("kernel_handle")].insert(launch.value("kernel", ""));
  }
  EXPECT_GT(names_of_handles.size(), 4096);
  EXPECT_TRUE(std::ranges::any_of(names_of_handles,
                                  [](const auto& entry) { return entry.second.size() > 1; }));
}

TEST_F(OnPocl, AKernelFromBeforeTheAttachIsUnknown) {
  Puppet program({Program("opencl_loaded"), "wait"});
  Tracer tracer(JsonClient({"opencl", "-p", program.pid_text()}));
  EXPECT_EQ(program.Finish().status, 0);
  const ClTrace trace(tracer.Finish());
  EXPECT_EQ(trace.KernelLines(), "null\ntwice\n");
  EXPECT_THAT(trace.err, HasSubstr("made before the trace began"));
}

TEST_F(OnPocl, DeviceTimesAreTheProgramsOwnAndTheLayerIsInvisible) {
  const Words command{Program("opencl"), "profile"};
  const std::string untraced = RunCommand(command).out;
  EXPECT_EQ(CountOf(untraced, "status -7\n"), 4);
  const Outcome outcome = RunClient(
      Words{"opencl", "--device-time", "--format", "json", "-o", Path("out"), "--"} + command);
  EXPECT_EQ(outcome.out, untraced);

  const std::vector<Json> launches = ClTrace({0, ReadWhole(Path("out"))}).All("call", kLaunch);
  ASSERT_EQ(launches.size(), 6);
  for (size_t i = 0; i < launches.size(); ++i) {
    const auto time = [&](const char* key) {
      return launches[i].at("device").at(key).get<uint64_t>();
    };
    EXPECT_EQ(launches[i].at("device_ns"), time("end_ns") - time("start_ns"));
    EXPECT_EQ(
        CountOf(outcome.err, fmt::format("times {} {} {} {}\n", time("queued_ns"),
                                         time("submitted_ns"), time("start_ns"), time("end_ns"))),
        i < 4 ? 0 : 1);
  }
}

TEST_F(OnPocl, ARecordingReplaysAsItWasShown) {
  const ClTrace live =
      Run({"--device-time", "--record", Path("trace")}, {Program("opencl"), "compute"});
  EXPECT_EQ(RunClient({"replay", Path("trace"), "--format", "json"}).out, live.out);
  EXPECT_EQ(RunClient({"replay", Path("trace"), "--dump", Path("dump")}).status, 0);
  EXPECT_EQ(Dumped().size(), 2);
  EXPECT_THAT(
      RunClient({"replay", Path("trace")}).out,
      ContainsRegex(
          "vadd  seq=0 .* global=64x32  local=8x4 .*device=.*launches +failed +host +device"));
  // The calls that it leaves out still name the kernels.
  const ClTrace some(RunCommand(JsonClient({"replay", Path("trace"), "--if", "work_dim == 3"})));
  EXPECT_THAT(some.Of(kLaunch, {"seq", "kernel", "device_ns"}),
              ElementsAre(live.Of(kLaunch, {"seq", "kernel", "device_ns"}).at(1)));

  const Json events = Json::parse(RunClient({"replay", Path("trace"), "--format", "perfetto"}).out)
                          .at("traceEvents");
  const auto find = [&](const std::string& phase, const Json& like, const Words& keys) {
    const auto found = std::find_if(events.begin(), events.end(), [&](const Json& event) {
      return event["ph"] == phase && std::ranges::all_of(keys, [&](const std::string& key) {
               return event[key] == like[key];
             });
    });
    return found == events.end() ? Json::object() : *found;
  };
  Words arrows;
  for (const Json& start : events) {
    if (start["ph"] != "s") continue;
    const Json end = find("f", start, {"id"});
    EXPECT_GE(end.at("ts"), start.at("ts"));
    EXPECT_THAT(find("M", end, {"tid"}).at("args").value("name", ""), HasSubstr("queue 0x"));
    arrows.push_back(find("X", start, {"tid", "ts"}).value("name", "") + ' ' +
                     find("X", end, {"tid", "ts"}).value("name", ""));
  }
  EXPECT_EQ(arrows.size(), 9);
  EXPECT_THAT(arrows, ::testing::IsSupersetOf(
                          {"clEnqueueNDRangeKernel vadd", "clEnqueueNDRangeKernel twice"}));
}

TEST_F(OnPocl, LosesNothingOfClpeak) {
  const ClTrace trace = Run({"--device-time"}, {"clpeak", "--kernel-latency"});
  EXPECT_THAT(trace.err, HasSubstr("Kernel launch latency"));
  const Json total = trace.All("type", "opencl_kernel").at(0);
  EXPECT_EQ(total.at("kernel"), "global_bandwidth_v1_local_offset");
  // As its source has it: two to warm up, and then its timed rounds.
  EXPECT_EQ(total.at("launches"), 20'002);
  EXPECT_EQ(total.at("timed"), 20'002);
}

TEST_F(OpenCl, DeviceTimeIsRefusedBeforeTheCommandRunsIfTheLoaderHasNoLayers) {
  const Words command{Program("on_mock_loader")};
  const Outcome refused = RunClient(Words{"opencl", "--device-time", "--"} + command);
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, ContainsRegex("mock_loader/libOpenCL.so.1 has none.*LD_LIBRARY_PATH"));
  EXPECT_EQ(refused.out, "") << "the command must not run";
  EXPECT_EQ(Run({}, command).All("call", kLaunch).size(), 1);
}

TEST_F(OpenCl, TracesAVendorsLibraryWithoutTheLoader) {
  const std::string library = Program("libopencl_vendor.so");
  const Words command{"env", "OPENCL_LIBRARY=" + library, Program("opencl_loaded"), "vendor"};
  const ClTrace trace = Run({"--library", library, "--dump", Path("dump")}, command);
  EXPECT_EQ(trace.KernelLines(), "null\nasked\x1b[2J\n");
  EXPECT_THAT(trace.Of(kLaunch, {"global"}), ElementsAre("[5]", "[5]"));
  EXPECT_EQ(Dumped().at("-0.spv"), std::string("\x03\x02\x23\x07\0\0 not really SPIR-V", 24));
  EXPECT_THAT(RunClient(Words{"opencl", "--library", library, "--"} + command).out,
              ::testing::AllOf(HasSubstr(R"(asked\x1b[2J)"), Not(HasSubstr("\x1b"))));
  EXPECT_THAT(Run({}, command).err, HasSubstr("no OpenCL call was seen"));
}

TEST_F(OpenCl, SaysWhenThereIsNoLibrary) {
  const Outcome wrong = RunClient({"opencl", "--library", Program("liblibrary.so"), "--", "true"});
  EXPECT_EQ(wrong.status, 1);
  EXPECT_THAT(wrong.err, HasSubstr("has no function \"clEnqueueNDRangeKernel\""));

  // In a mount space of its own, where the loader's file is empty.
  const std::string hide =
      "/sbin/ldconfig -p | sed -n 's/.*libOpenCL.* => //p' | xargs -n 1 mount --bind /dev/null";
  const Outcome none =
      RunCommand(Words{"unshare", "--mount", "sh", "-c", hide + "; exec env \"$@\"", "sh"} +
                 Client({"opencl", "--", "true"}));
  EXPECT_EQ(none.status, 1);
  EXPECT_THAT(none.err, HasSubstr("no OpenCL library was found"));
}

}  // namespace
}  // namespace pmud::test
