find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
include(GoogleTest)
if(CMAKE_CROSSCOMPILING)
  set(CMAKE_GTEST_DISCOVER_TESTS_DISCOVERY_MODE PRE_TEST)
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(PMUD_TEST_PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/targets)
file(CREATE_LINK ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/source SYMBOLIC)
add_subdirectory(programs)

# Debian's Python, for its selenium and protobuf.
find_program(DEBIAN_PYTHON python3 PATHS /usr/bin NO_DEFAULT_PATH REQUIRED)
function(python_test prefix test)
  add_test(NAME ${prefix}.${test}
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/isolate ${DEBIAN_PYTHON} -B -m unittest -v ${test}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${prefix}.${test} PROPERTIES TIMEOUT 900 ENVIRONMENT PMUD_BUILD=${PROJECT_BINARY_DIR})
endfunction()
add_subdirectory(containers)
add_subdirectory(readers)
add_subdirectory(python)
add_subdirectory(service)
add_subdirectory(values)

# Tests compile in half the time without optimisation, and spend theirs in other processes.
add_compile_options(-O0 -Wno-sign-compare)

add_subdirectory(counters)
add_subdirectory(sweep)

file(GLOB test_headers CONFIGURE_DEPENDS harness/*.h kernel/*.h unit/*.h)
file(GLOB kernel_test_sources CONFIGURE_DEPENDS harness/*.cc kernel/*.cc)
add_executable(kernel_tests ${kernel_test_sources})
pmud_export_headers(kernel_tests PRIVATE ${test_headers})
pmud_use(kernel_tests common/os trace)
target_link_libraries(kernel_tests PRIVATE GTest::gmock nlohmann_json::nlohmann_json)
set(heavy_headers <fmt/format.h> <gmock/gmock.h> <google/protobuf/message_lite.h> <filesystem> <random>)
target_precompile_headers(kernel_tests PRIVATE ${heavy_headers} <nlohmann/json.hpp>)
# These parse much JSON, and decode thousands of recordings.
set_source_files_properties(harness/trace.cc unit/recording_test.cc PROPERTIES
  COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
add_dependencies(kernel_tests pmud pmuclient pmud_opencl_layer test_programs)

file(GLOB unit_test_sources CONFIGURE_DEPENDS unit/*.cc)
add_executable(unit_tests ${unit_test_sources})
pmud_export_headers(unit_tests PRIVATE ${test_headers})
pmud_use(unit_tests client/commands containers daemon/config daemon/engine/patch/session daemon/server
  symbolizer)
target_link_libraries(unit_tests PRIVATE GTest::gmock_main)
target_precompile_headers(unit_tests PRIVATE ${heavy_headers})

include(unit/one_definition.cmake)

add_executable(floor bench/floor.cc)
pmud_use(floor daemon/engine/uprobe/kernel)
add_executable(empty_hooks bench/empty_hooks.cc)
pmud_use(empty_hooks daemon/bpf)

# Every build compiles the fuzzers. Only scripts/fuzz links them.
foreach(name config_fuzzer module_fuzzer parsers_fuzzer recording_fuzzer request_fuzzer rings_fuzzer
    spec_fuzzer)
  if(PMUD_SANITIZE MATCHES fuzzer)
    add_executable(${name} fuzz/${name}.cc fuzz/fmt_for_clang.cc)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT fuzz/${name}.cc)
  endif()
endforeach()
pmud_use(config_fuzzer daemon/config)
pmud_use(module_fuzzer symbolizer)
pmud_use(parsers_fuzzer symbolizer)
pmud_use(recording_fuzzer client/commands)
pmud_use(request_fuzzer daemon/session symbolizer)
pmud_use(rings_fuzzer daemon/engine/patch/session)
pmud_export_headers(rings_fuzzer PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/unit/scribbled_rings.h)
pmud_use(spec_fuzzer symbolizer)

gtest_discover_tests(unit_tests TEST_PREFIX unit.)
add_test(NAME unit.Build.RefusesALargeBpfFrame
  COMMAND ${CLANG} ${PMUD_BPF_FLAGS} -c ${CMAKE_CURRENT_SOURCE_DIR}/unit/large_frame.bpf.c -o /dev/null)
set_tests_properties(unit.Build.RefusesALargeBpfFrame PROPERTIES
  PASS_REGULAR_EXPRESSION "error: stack frame size .56. exceeds limit .48.")
add_subdirectory(layers)
gtest_discover_tests(kernel_tests TEST_PREFIX kernel. NO_PRETTY_VALUES PROPERTIES TIMEOUT 600)
# Those left out do not depend on the way of attaching, or have many probes, which are slow to remove.
set(left_out Why.* WhyViews.* Windows.* Displaced.* OnArm64.* *Floats.* Hazards.* Cycles.* AllPatched.* BothEngines.* Replays.* Diffs.* *.Bombs* OnPocl.* *.SaveSources* EveryOption* UnusedOptions.*
  SeededAgreement.* Symbolizers.*Huge* CpuFaults.*Online* DebugInfos.* Conventions.* CxxRules.*
  Trees.* Meanings.* HiddenNames.* SiteChecks.* Builds/HiddenExits.* Leak* Lock*
  Musl.* *MuslBuilds.* Generics.* Node.* Jvm.* Fallback.*)
list(JOIN left_out : left_out)
gtest_discover_tests(kernel_tests TEST_PREFIX perf_events. NO_PRETTY_VALUES TEST_FILTER -${left_out}
  PROPERTIES TIMEOUT 600 ENVIRONMENT PMUD_TEST_DAEMON_FLAG=--no-uprobe-multi)

# This stops the daemon for seconds, in which other tests' mappings would overflow its buffer.
set(alone Stacks.FollowTwoLibrariesAtOneAddress)
gtest_discover_tests(kernel_tests TEST_PREFIX fast. TEST_FILTER ${alone}
  PROPERTIES TIMEOUT 600 ENVIRONMENT PMUD_TEST_FAST=1 RUN_SERIAL ON)

# The tests of hits, calls, stacks, values and counters run again with --fast. Those left out are about
# Go, which patches leave to uprobes, or about how uprobes are placed and how their ring fills.
set(with_fast Calls.* BothBuilds.* LeftOutBegins.* Ages.* Exits.* Builds/HiddenExits.* Targets.*
  Totals.* LiveIntervals.* Counting.* Sites.* SiteChecks.* Sessions.* Everything.* Redis.AQuick*
  Places.ACgroup* Recordings.Pass* Recordings.KeepWhatCame*
  Stacks.* Builds.* Shapes.* AgainstGdb.* RealPrograms.Ping* RealPrograms.TheKernel*
  Values.* ByDebugInfo.* Markers.* CxxRules.* Rules.* Conventions.* SeededExpressions.*
  Redis.ASlow* Postgres.* Trees.* Under.* Until.* Why*
  *MuslBuilds.* Musl.TheKernel* MemoryFiles.Have* MemoryFiles.Of* Generics.RustNames* Node.Stacks* Jvm.Stacks*
  PythonFrames.*)
set(not_with_fast Why.*Goroutine *Uretprobe* *.Go* *.AGo* Until.LostHits* Counting.TheDefault* Counting.ASmallRing*
  Sites.*SteppedPast Sites.AProbe* Targets.TwoClients*
  Targets.FollowHasEvery* Targets.ProbesSurviveTheMain* Targets.ExecsBy* Targets.AGap*
  Targets.ALibraryName* ${alone})
list(JOIN with_fast : with_fast)
list(JOIN not_with_fast : not_with_fast)
gtest_discover_tests(kernel_tests TEST_PREFIX fast. NO_PRETTY_VALUES
  TEST_FILTER ${with_fast}-${not_with_fast} PROPERTIES TIMEOUT 600 ENVIRONMENT PMUD_TEST_FAST=1)
# scripts/test reads this for the arm64 guest, where there is no ctest.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/fast_filter ${with_fast}-${not_with_fast})
