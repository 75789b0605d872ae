include(ExternalProject)
find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(Threads REQUIRED)

include(sources.cmake)
add_executable(unit-tests ${unit_sources})
target_link_libraries(unit-tests PRIVATE probed_runtime GTest::gtest rapidcheck Threads::Threads)
set_target_properties(unit-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
if(CMAKE_CROSSCOMPILING)
  return()
endif()

set(sanitized ${CMAKE_CURRENT_BINARY_DIR}/sanitized)
ExternalProject_Add(unit-sanitized
  SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/sanitized
  BINARY_DIR ${sanitized}
  CMAKE_ARGS -DCMAKE_C_COMPILER=${SNAPSHOT_CLANG} -DCMAKE_CXX_COMPILER=${SNAPSHOT_CLANG}++
    -DCMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}
  BUILD_COMMAND ${CMAKE_COMMAND} --build . --parallel 2
  BUILD_ALWAYS ON
  INSTALL_COMMAND "")

# Never built: it tells clang-tidy how to compile the fuzzer.
add_library(unit-fuzzer-flags OBJECT EXCLUDE_FROM_ALL log_fuzzer.cpp)
target_link_libraries(unit-fuzzer-flags PRIVATE probed_runtime)

function(add_unit_test name)
  add_test(NAME unit/${name} COMMAND ${ARGN})
  set_tests_properties(unit/${name} PROPERTIES LABELS unit TIMEOUT 1800)
endfunction()

# The tests are in parts that ctest can run side by side.
set(models --gtest_filter=ModelTest.*:WrongWriter.*)
set(rest --gtest_filter=-FailingCalls.*:ModelTest.*:WrongWriter.*:Interruptions.*)
add_unit_test(failing_calls_file unit-tests --gtest_filter=FailingCalls.*/file_*)
add_unit_test(failing_calls_pmem unit-tests --gtest_filter=FailingCalls.*/pmem_*)
add_unit_test(model unit-tests ${models})
add_unit_test(rest unit-tests ${rest})
add_unit_test(interruptions unit-tests --gtest_filter=Interruptions.*)
set_tests_properties(unit/interruptions PROPERTIES COST 600)

# A sanitizer makes each random case slow, so it gets fewer, and not the same ones.
set(sanitizing ${CMAKE_COMMAND} -E env "RC_PARAMS=seed=2 max_success=15")
add_unit_test(address_model ${sanitizing} ${sanitized}/address-tests ${models})
add_unit_test(address_rest ${sanitizing} ${sanitized}/address-tests ${rest})
# Each failing call takes a new process, which is slow here, so these are three kinds of eleven.
add_unit_test(address_failing_calls ${sanitized}/address-tests
  --gtest_filter=FailingCalls.*_ENOSPC:FailingCalls.*_ENOMEM:FailingCalls.*_kill)
# The interruptions trap after each instruction, the sanitizer's own too, and run a call many times.
# So their frames stay on the real stack, and those that step through a whole commit are left out.
add_unit_test(address_interruptions ${sanitized}/address-tests
  --gtest_filter=Interruptions.*-*_in_a_commit*)
set_tests_properties(unit/address_interruptions PROPERTIES
  COST 100 ENVIRONMENT ASAN_OPTIONS=detect_stack_use_after_return=0)

# All kinds of failing call run the same threads in the same order, so one kind is enough here.
add_unit_test(thread_failing_calls ${sanitized}/thread-tests --gtest_filter=FailingCalls.*/*_kill)
add_unit_test(thread_rest ${sanitizing} ${sanitized}/thread-tests --gtest_filter=-FailingCalls.*)
# These start many processes, and the sanitizer would have each sleep for a second at its end.
set_tests_properties(unit/thread_failing_calls unit/thread_rest PROPERTIES
  ENVIRONMENT TSAN_OPTIONS=atexit_sleep_ms=0)

# For a long run, start it with -max_total_time=SECONDS alone.
add_unit_test(log_fuzzer ${sanitized}/log-fuzzer -seed=1 -runs=10000 -len_control=0 -max_len=512
  -timeout=60 -verbosity=0)
