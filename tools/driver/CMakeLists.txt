list(GET SNAPSHOT_LLVM 0 default_major)

add_library(snapshot_driver OBJECT link_step.cpp main.cpp process.cpp toolchain.cpp)
set_source_files_properties(toolchain.cpp PROPERTIES COMPILE_DEFINITIONS
  "DEFAULT_CLANG_MAJOR=\"${default_major}\";DEFAULT_CLANG_DIRECTORY=\"${SNAPSHOT_LLVM_${default_major}_BINDIR}\"")

# One program under two names: it takes its language from the name of its own file.
foreach(driver IN ITEMS snapshot-cc snapshot-c++)
  add_executable(${driver})
  target_link_libraries(${driver} PRIVATE snapshot_driver)
endforeach()
