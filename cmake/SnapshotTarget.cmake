# What find_package(Snapshot) and add_subdirectory share: the check of the user's compilers, and the
# target Snapshot::Snapshot.

# Sets `major` to the version of clang that compiles those of `languages` that are C or C++, or to
# the first of `majors` if there are none. Sets `problem` if it is not one clang of `majors`.
function(snapshot_match_compilers major problem languages majors)
  list(FILTER languages INCLUDE REGEX "^(C|CXX)$")
  list(GET majors 0 chosen)
  set(allowed ${majors})
  set(compilers "")
  set(matches TRUE)
  foreach(language IN LISTS languages)
    set(compiler CMAKE_${language}_COMPILER)
    string(APPEND compilers
      "  ${compiler} is ${${compiler}} (${${compiler}_ID} ${${compiler}_VERSION})\n")
    string(REGEX MATCH "^[0-9]+" found "${${compiler}_VERSION}")
    if(${compiler}_ID STREQUAL "Clang" AND found IN_LIST allowed)
      set(chosen ${found})
      set(allowed ${found})
    else()
      set(matches FALSE)
    endif()
  endforeach()

  set(text "")
  if(NOT matches)
    list(JOIN majors " or " versions)
    string(CONCAT text
      "Snapshot's plugin needs clang ${versions}, the same for C and C++, but\n${compilers}"
      "Configure a new build folder with\n"
      "  -DCMAKE_C_COMPILER=clang-${chosen} -DCMAKE_CXX_COMPILER=clang++-${chosen}\n")
  endif()
  # The plugin must run here, and the libraries there. One build of Snapshot cannot give both.
  if(CMAKE_CROSSCOMPILING AND NOT CMAKE_SYSTEM_PROCESSOR STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
    string(CONCAT text
      "The target Snapshot::Snapshot cannot compile for another processor. Leave it out, and\n"
      "make snapshot-cc and snapshot-c++ the project's compilers, with CMAKE_<LANG>_COMPILER_TARGET.\n")
  endif()
  set(${major} ${chosen} PARENT_SCOPE)
  set(${problem} "${text}" PARENT_SCOPE)
endfunction()

# `plugin` and `include` are paths, and the other three targets. GLOBAL may follow them.
function(snapshot_add_target plugin include wrappers runtime pool)
  add_library(Snapshot::Snapshot INTERFACE IMPORTED ${ARGN})
  target_compile_options(Snapshot::Snapshot INTERFACE
    "$<$<COMPILE_LANGUAGE:C,CXX>:-fpass-plugin=${plugin}>")
  target_include_directories(Snapshot::Snapshot INTERFACE "${include}")
  target_link_libraries(Snapshot::Snapshot INTERFACE ${wrappers} ${runtime}
    -Wl,--push-state,--as-needed ${pool} -Wl,--pop-state)
  # The wrappers serve other libraries too, so they must come first and survive --as-needed.
  target_link_options(Snapshot::Snapshot INTERFACE
    "SHELL:-Wl,--push-state,--no-as-needed \"$<TARGET_FILE:${wrappers}>\" -Wl,--pop-state")
endfunction()
