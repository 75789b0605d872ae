# A layer includes only those before it.
set(SNAPSHOT_LAYERS base arch os user log storage engine reader track share copy region api
  CACHE INTERNAL "")

# Builds the layers in ARGN as the library `name`. Tests use it to build them with probes.
# Each layer is compiled as one unit, since reading the headers takes most of a file's time.
function(snapshot_add_layers name type)
  set(root ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  add_library(${name} ${type})
  foreach(layer IN LISTS ARGN)
    file(GLOB sources CONFIGURE_DEPENDS ${root}/${layer}/*.cpp)
    target_sources(${name} PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${layer})
  endforeach()
  # Some tests bring their own of these, so the linker must be able to leave them out.
  set_source_files_properties(${root}/os/heap.cpp ${root}/os/mutex.cpp ${root}/os/robust_lock.cpp
    PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set(scope PUBLIC)
  if(type STREQUAL SHARED)
    set(scope PRIVATE)
  endif()
  target_include_directories(${name} ${scope} ${root} ${root}/include)
  target_compile_options(${name} PRIVATE -fno-exceptions -fno-rtti -fno-plt -U_FORTIFY_SOURCE)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON
    UNITY_BUILD ON UNITY_BUILD_MODE GROUP
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

# What the command shares with the runtime.
snapshot_add_layers(snapshot_core STATIC base os user log storage engine reader)

# A library that lives in other people's programs. It needs no C++ library, is bound before its first
# call, and is never unloaded.
function(snapshot_link_as_runtime name symbols)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C VERSION ${PROJECT_VERSION} SOVERSION 1
    LINK_DEPENDS ${symbols})
  target_link_options(${name} PRIVATE
    "LINKER:--version-script=${symbols},--no-undefined,--as-needed,-z,now,-z,nodelete")
endfunction()

snapshot_add_layers(snapshot SHARED arch track share copy region api)
target_link_libraries(snapshot PRIVATE snapshot_core)
snapshot_link_as_runtime(snapshot ${CMAKE_CURRENT_SOURCE_DIR}/api/symbols.map)
# A small commit passes through these files, and a call from one to the next costs it a few percent.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set_source_files_properties(api/commits.cpp region/seat.cpp region/committer.cpp
    region/change_finder.cpp engine/pmem_engine.cpp engine/undo_lanes.cpp
    PROPERTIES COMPILE_OPTIONS "-flto=auto;-ffat-lto-objects")
  # Without this, XXH3's short loops keep their sums in memory, and take twice as long.
  set_source_files_properties(base/checksum.cpp PROPERTIES COMPILE_OPTIONS -fpeel-loops)
endif()
add_subdirectory(api/library)
target_link_libraries(snapshot PRIVATE snapshot_library)
