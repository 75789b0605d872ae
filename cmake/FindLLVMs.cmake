# Chooses the LLVM versions to build plugins for. Sets, with N an LLVM major:
#   SNAPSHOT_LLVM                 the majors
#   SNAPSHOT_DEFAULT_LLVM         the first of them, which the drivers use
#   SNAPSHOT_LLVM_<N>_BINDIR      where that LLVM's clang and tools are
#   SNAPSHOT_LLVM_<N>_INCLUDEDIR  its headers
#   SNAPSHOT_PLUGINS              the plugins' targets
#   SNAPSHOT_CLANG                the first one's clang
include(${CMAKE_CURRENT_LIST_DIR}/SnapshotTarget.cmake)

set(SNAPSHOT_SUPPORTED_LLVM 19 22)
set(SNAPSHOT_LLVM "" CACHE STRING
  "LLVM majors to build plugins for; the drivers use the first (default: the oldest installed)")

# Debian's llvm-config comes without the headers and without clang, so it proves little by itself.
function(snapshot_check_llvm_config is_usable llvm_config)
  execute_process(COMMAND ${llvm_config} --version --bindir --includedir OUTPUT_VARIABLE answer)
  if(NOT answer MATCHES "^${major}\\.[^\n]*\n([^\n]+)\n([^\n]+)")
    set(${is_usable} FALSE PARENT_SCOPE)
  elseif(NOT EXISTS ${CMAKE_MATCH_1}/clang-${major} OR NOT EXISTS ${CMAKE_MATCH_2}/llvm/IR/Module.h)
    set(${is_usable} FALSE PARENT_SCOPE)
  endif()
endfunction()

function(snapshot_find_llvm major)
  find_program(SNAPSHOT_LLVM_${major}_CONFIG NAMES llvm-config-${major} llvm-config
    VALIDATOR snapshot_check_llvm_config DOC "LLVM ${major}'s llvm-config")
  if(NOT SNAPSHOT_LLVM_${major}_CONFIG)
    return()
  endif()
  foreach(directory IN ITEMS bindir includedir)
    execute_process(COMMAND ${SNAPSHOT_LLVM_${major}_CONFIG} --${directory}
      OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    string(TOUPPER ${directory} name)
    set(SNAPSHOT_LLVM_${major}_${name} ${path} PARENT_SCOPE)
  endforeach()
endfunction()

function(snapshot_fail_without_llvm)
  list(JOIN ARGV " or " majors)
  message(FATAL_ERROR
    "Snapshot needs clang ${majors} with LLVM's headers, and did not find them. On Debian:\n"
    "  apt-get install clang-${ARGV0} llvm-${ARGV0}-dev\n"
    "For an LLVM in another place, add its prefix to CMAKE_PREFIX_PATH.")
endfunction()

# A parent project needs the plugin for its own compiler.
list(FILTER SNAPSHOT_PARENT_LANGUAGES INCLUDE REGEX "^(C|CXX)$")
if(SNAPSHOT_PARENT_LANGUAGES)
  snapshot_match_compilers(major problem "${SNAPSHOT_PARENT_LANGUAGES}" "${SNAPSHOT_SUPPORTED_LLVM}")
  if(problem)
    message(FATAL_ERROR "${problem}")
  endif()
  list(PREPEND SNAPSHOT_LLVM ${major})
  list(REMOVE_DUPLICATES SNAPSHOT_LLVM)
endif()

if(NOT SNAPSHOT_LLVM)
  foreach(major IN LISTS SNAPSHOT_SUPPORTED_LLVM)
    snapshot_find_llvm(${major})
    if(SNAPSHOT_LLVM_${major}_CONFIG)
      set(SNAPSHOT_LLVM ${major})
      break()
    endif()
  endforeach()
  if(NOT SNAPSHOT_LLVM)
    snapshot_fail_without_llvm(${SNAPSHOT_SUPPORTED_LLVM})
  endif()
endif()

foreach(major IN LISTS SNAPSHOT_LLVM)
  if(NOT major IN_LIST SNAPSHOT_SUPPORTED_LLVM)
    message(FATAL_ERROR
      "SNAPSHOT_LLVM has '${major}', but can have only these: ${SNAPSHOT_SUPPORTED_LLVM}")
  endif()
  snapshot_find_llvm(${major})
  if(NOT SNAPSHOT_LLVM_${major}_CONFIG)
    snapshot_fail_without_llvm(${major})
  endif()
  message(STATUS "Snapshot: building the plugin for ${SNAPSHOT_LLVM_${major}_BINDIR}/clang-${major}")
endforeach()

list(GET SNAPSHOT_LLVM 0 SNAPSHOT_DEFAULT_LLVM)
set(SNAPSHOT_CLANG ${SNAPSHOT_LLVM_${SNAPSHOT_DEFAULT_LLVM}_BINDIR}/clang)
list(TRANSFORM SNAPSHOT_LLVM PREPEND SnapshotPass- OUTPUT_VARIABLE SNAPSHOT_PLUGINS)
