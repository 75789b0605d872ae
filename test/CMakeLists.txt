# Each folder of tests has a CMakeLists.txt, and a line at the end of this file.
#
#   snapshot_add_pytest(FILE... [COST seconds] [TIMEOUT seconds] [PROCESSORS count]
#                       [ENVIRONMENT NAME=value...])
#
# makes each pytest file one ctest test: test/e2e/test_fork.py becomes e2e/fork, with the label e2e.
# A test finds the build tree in TEST_BUILD_DIR, and can import the package `support`.
# Give a slow file a COST: ctest starts the costliest first, so that no core idles at the end.

# The system's Python comes first: it is the one that sees the distribution's pytest and numpy.
find_program(SNAPSHOT_PYTHON python3 HINTS /usr/bin REQUIRED)

function(snapshot_add_pytest)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "COST;TIMEOUT;PROCESSORS" "ENVIRONMENT")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 1800)
  endif()
  if(NOT arg_PROCESSORS)
    set(arg_PROCESSORS 1)
  endif()
  set(environment
    TEST_BUILD_DIR=${PROJECT_BINARY_DIR}
    PYTHONPATH=${PROJECT_SOURCE_DIR}/test
    PYTHONDONTWRITEBYTECODE=1
    ${arg_ENVIRONMENT})

  foreach(file IN LISTS arg_UNPARSED_ARGUMENTS)
    cmake_path(ABSOLUTE_PATH file NORMALIZE)
    cmake_path(GET file PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    cmake_path(GET file STEM stem)
    string(REGEX REPLACE "^test_" "${folder}/" name ${stem})
    add_test(NAME ${name} COMMAND ${SNAPSHOT_PYTHON} -m pytest ${file})
    set_tests_properties(${name} PROPERTIES
      ENVIRONMENT "${environment}"
      LABELS ${folder}
      PROCESSORS ${arg_PROCESSORS}
      TIMEOUT ${arg_TIMEOUT})
    if(arg_COST)
      set_tests_properties(${name} PROPERTIES COST ${arg_COST})
    endif()
  endforeach()
endfunction()

# The runtime as the unit tests and the simulator link it: they can watch and fail its system calls,
# and it asserts its invariants.
snapshot_add_layers(probed_runtime STATIC ${SNAPSHOT_LAYERS})
target_compile_definitions(probed_runtime PUBLIC SNAPSHOT_PROBES SNAPSHOT_ASSERTIONS)

# The other tests run what they build. aarch64/ makes this kind of build, and runs it in an emulator.
if(CMAKE_CROSSCOMPILING)
  add_subdirectory(unit)
  return()
endif()

add_subdirectory(pass)
add_subdirectory(install)
add_subdirectory(command)
add_subdirectory(archive)
add_subdirectory(bench)
add_subdirectory(clients)
add_subdirectory(e2e)
add_subdirectory(compiler)
add_subdirectory(power)
add_subdirectory(unit)
add_subdirectory(crash)
add_subdirectory(samples)
add_subdirectory(models)
add_subdirectory(layers)
add_subdirectory(differential)
add_subdirectory(pool)
add_subdirectory(aarch64)
add_subdirectory(bindings)
