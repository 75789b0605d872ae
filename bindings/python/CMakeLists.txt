# The wheel: the package, its extension module and a runtime of its own. pyproject.toml leads here.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")  # As the runtime is tested.

find_path(SNAPSHOT_XXHASH_INCLUDE xxhash.h)
if(NOT SNAPSHOT_XXHASH_INCLUDE)
  message(FATAL_ERROR "Snapshot needs the header xxhash.h. On Debian: apt-get install libxxhash-dev")
endif()
include_directories(SYSTEM ${SNAPSHOT_XXHASH_INCLUDE})

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

add_subdirectory(${PROJECT_SOURCE_DIR}/runtime runtime)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS native/module.cpp)
target_include_directories(_native PRIVATE ${PROJECT_BINARY_DIR}/include)
target_link_libraries(_native PRIVATE snapshot)
set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN)

install(TARGETS _native DESTINATION snapshot)
# The runtime keeps its usual name. So under `snapshot run`, which has loaded one already, the
# process still has only one.
install(FILES $<TARGET_FILE:snapshot> DESTINATION snapshot RENAME $<TARGET_SONAME_FILE_NAME:snapshot>)
