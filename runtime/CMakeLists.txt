find_package(PkgConfig REQUIRED)
pkg_check_modules(SNAPSHOT_LIBPMEM REQUIRED IMPORTED_TARGET libpmem)

# Builds the layers in ARGN as the library `name`. Tests use it to build them with probes.
function(snapshot_add_layers name type)
  set(root ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  list(TRANSFORM ARGN REPLACE ".+" "${root}/\\0/*.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} ${type} ${sources})
  target_include_directories(${name} PUBLIC ${root} ${root}/include)
  target_link_libraries(${name} PUBLIC PkgConfig::SNAPSHOT_LIBPMEM)
  target_compile_options(${name} PRIVATE -fno-exceptions -fno-rtti -fno-plt -U_FORTIFY_SOURCE)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

# What the command shares with the runtime.
snapshot_add_layers(snapshot_core STATIC base os log)
