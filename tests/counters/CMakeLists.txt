# For a guest it builds by itself, with a cross compiler, and has only the first two programs.
if(NOT PROJECT_NAME)
  cmake_minimum_required(VERSION 3.25)
  project(counter_tests VERSION 0 LANGUAGES C ASM)
  add_subdirectory(../../libpmu libpmu EXCLUDE_FROM_ALL)
  add_link_options(-static)
endif()

enable_language(ASM)
foreach(name groups_test utils_test)
  add_executable(${name} ${name}.c work.S)
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE)
  target_compile_options(${name} PRIVATE -O2 -Wall)
  target_link_libraries(${name} PRIVATE pmu_static)
endforeach()
if(PROJECT_NAME STREQUAL counter_tests)
  return()
endif()

add_test(NAME counters.Groups COMMAND groups_test software mistakes hardware)
add_test(NAME counters.Utils COMMAND utils_test mistakes hardware)

add_executable(msr_test msr_test.cc)
target_include_directories(msr_test PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(msr_test PRIVATE pmu_static GTest::gmock_main)
gtest_discover_tests(msr_test TEST_PREFIX counters.)

# Built here for the linter. The test builds it again, from what is installed.
add_library(installed_user OBJECT installed/old.c installed/user.cc)
target_link_libraries(installed_user PRIVATE pmu)
add_test(NAME counters.Installed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed/check)
add_test(NAME counters.EventHeaders COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-event-headers)

find_package(benchmark REQUIRED)
add_executable(read_benchmark ../bench/counter_reads.cc)
target_compile_options(read_benchmark PRIVATE -O2)
target_include_directories(read_benchmark PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(read_benchmark PRIVATE pmu_static benchmark::benchmark_main)
