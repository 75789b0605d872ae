# One plugin for each LLVM major. A plugin links no LLVM library: it uses the copy in the compiler
# that loads it, and binds lazily, so that the wrong compiler gets as far as the version check.
foreach(major IN LISTS SNAPSHOT_LLVM)
  set(plugin SnapshotPass-${major})
  add_library(${plugin} MODULE
    AArch64.cpp Assembly.cpp Attributes.cpp Copies.cpp DenseLoops.cpp Escape.cpp Filter.cpp Frames.cpp
    Instrument.cpp Intrinsics.cpp KnownCalls.cpp Lanes.cpp Library.cpp Linkage.cpp LoopAnalyses.cpp
    Marker.cpp Plugin.cpp Processor.cpp Redirect.cpp Stores.cpp Versioning.cpp X86.cpp)
  target_include_directories(${plugin} PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
  target_include_directories(${plugin} SYSTEM PRIVATE ${SNAPSHOT_LLVM_${major}_INCLUDEDIR})
  target_compile_definitions(${plugin} PRIVATE SNAPSHOT_VERSION="${PROJECT_VERSION}")
  # Full debug information for LLVM's headers would double the time of the build.
  target_compile_options(${plugin} PRIVATE -fno-rtti -fno-exceptions $<$<CONFIG:RelWithDebInfo>:-g1>)
  target_link_options(${plugin} PRIVATE LINKER:-z,lazy)
  set_target_properties(${plugin} PROPERTIES
    PREFIX ""
    UNITY_BUILD ON
    UNITY_BUILD_BATCH_SIZE 11
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/snapshot
    VISIBILITY_INLINES_HIDDEN ON)
endforeach()
