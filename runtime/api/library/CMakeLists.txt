# What instrumented code calls in place of, or after, library code that the pass never sees.
add_library(snapshot_library OBJECT extents.cpp list.cpp tree.cpp)
target_include_directories(snapshot_library PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
target_compile_options(snapshot_library PRIVATE -fno-exceptions -fno-rtti -fno-plt)
set_target_properties(snapshot_library PROPERTIES POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET default VISIBILITY_INLINES_HIDDEN ON)
