cmake_minimum_required(VERSION 3.25)

# The languages of a project that includes this one, before project() adds ours.
get_property(SNAPSHOT_PARENT_LANGUAGES GLOBAL PROPERTY ENABLED_LANGUAGES)
project(Snapshot VERSION 0.1.0 LANGUAGES C CXX DESCRIPTION "Failure-atomic msync")

# The runtime must not be instrumented: it would call itself.
if(CMAKE_CXX_COMPILER MATCHES "/snapshot-c[^/]*$")
  message(FATAL_ERROR "Snapshot cannot be built with its own driver, ${CMAKE_CXX_COMPILER}. "
    "Configure a new build folder with another compiler in CC and CXX.")
endif()

option(SNAPSHOT_TOOLS "Inside another project, build and install more than it links" OFF)
option(SNAPSHOT_TESTS "Build the tests" OFF)
option(SNAPSHOT_BENCH "Build the benchmark" OFF)
option(SNAPSHOT_WERROR "Treat warnings as errors" OFF)
option(SNAPSHOT_WHEEL "Build only the Python package, as pip does" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
if(NOT PROJECT_IS_TOP_LEVEL)
  include(cmake/Insulate.cmake)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra $<$<BOOL:${SNAPSHOT_WERROR}>:-Werror>)

# The build tree has the layout of the install tree, so the drivers work in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
configure_file(runtime/include/snapshot/snapshot.h include/snapshot/snapshot.h COPYONLY)

if(SNAPSHOT_WHEEL)
  add_subdirectory(bindings/python)
  return()
endif()

include(cmake/FindLLVMs.cmake)

add_subdirectory(pass)
add_subdirectory(runtime)
add_subdirectory(wrappers)
add_subdirectory(pool)
if(SNAPSHOT_TOOLS OR PROJECT_IS_TOP_LEVEL)
  add_subdirectory(archive)
  add_subdirectory(tools)
  include(cmake/Install.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Package.cmake)
  add_subdirectory(bench)
else()
  include(cmake/Subproject.cmake)
endif()

if(SNAPSHOT_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
