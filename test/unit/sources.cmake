# The sources of the unit tests, for this folder's build and the sanitized one.
file(GLOB unit_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
list(FILTER unit_sources EXCLUDE REGEX "/log_fuzzer\\.cpp$")
# Only x86-64 lets a program trap after each of its own instructions.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(FILTER unit_sources EXCLUDE REGEX "/interruptions_test\\.cpp$")
endif()

# Optimizing the frameworks' templates takes far longer than the tests do. But the interruptions
# step through each instruction of their own code.
set(unoptimized_sources ${unit_sources})
list(FILTER unoptimized_sources INCLUDE REGEX "_test\\.cpp$")
list(FILTER unoptimized_sources EXCLUDE REGEX "/interruptions_test\\.cpp$")
set_source_files_properties(${unoptimized_sources} PROPERTIES COMPILE_OPTIONS "-O0;-g1")
