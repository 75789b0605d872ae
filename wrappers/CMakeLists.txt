file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(snapshot-wrappers SHARED ${sources})
target_include_directories(snapshot-wrappers PRIVATE ../runtime)
target_link_libraries(snapshot-wrappers PRIVATE snapshot)
# Optimized in every build, since each memcpy in the process passes through it.
target_compile_options(snapshot-wrappers PRIVATE -O2 -fno-exceptions -fno-rtti -fno-plt)
snapshot_link_as_runtime(snapshot-wrappers ${CMAKE_CURRENT_SOURCE_DIR}/symbols.map)
set_property(TARGET snapshot-wrappers PROPERTY INSTALL_RPATH $ORIGIN)

# What the drivers link in the wrappers' place: an empty library with the same soname. A program
# then needs the wrappers at run time, but is linked to libc's own names and versions. GNU ld makes
# a broken program if an object asks for a version of a name that the wrappers define without one.
add_library(snapshot-wrappers-stub MODULE stub.c)
set_target_properties(snapshot-wrappers-stub PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/snapshot)
target_link_options(snapshot-wrappers-stub PRIVATE LINKER:-soname,libsnapshot-wrappers.so.1)
