add_library(snapshot_driver OBJECT process.cpp toolchain.cpp)
add_library(snapshot_clang_driver OBJECT link_step.cpp main.cpp)
target_compile_definitions(snapshot_clang_driver PRIVATE OWN_PROCESSOR="${CMAKE_SYSTEM_PROCESSOR}")
target_compile_definitions(snapshot_driver PRIVATE
  DEFAULT_CLANG_MAJOR="${SNAPSHOT_DEFAULT_LLVM}"
  DEFAULT_CLANG_DIRECTORY="${SNAPSHOT_LLVM_${SNAPSHOT_DEFAULT_LLVM}_BINDIR}")

# Loading the C++ library would take longer than all else that the driver does, for each compile.
include(CheckLinkerFlag)
check_linker_flag(CXX "-static-libstdc++;-static-libgcc" SNAPSHOT_HAS_STATIC_CXX)
if(SNAPSHOT_HAS_STATIC_CXX)
  target_link_options(snapshot_driver INTERFACE -static-libstdc++ -static-libgcc
                      LINKER:--as-needed,--gc-sections)
endif()

# One program under two names: it takes its language from the name of its own file.
foreach(driver IN ITEMS snapshot-cc snapshot-c++)
  add_executable(${driver})
  target_link_libraries(${driver} PRIVATE snapshot_clang_driver snapshot_driver)
  add_dependencies(${driver} ${SNAPSHOT_PLUGINS} snapshot snapshot-wrappers snapshot-wrappers-stub
    snapshot-pool)
endforeach()

# cargo runs it again, in the place of rustc and rustdoc, through these links.
add_executable(snapshot-cargo cargo.cpp rust_toolchain.cpp)
target_link_libraries(snapshot-cargo PRIVATE snapshot_driver)
add_dependencies(snapshot-cargo snapshot-cc)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/snapshot)
foreach(role IN ITEMS snapshot-rustc snapshot-rustdoc)
  file(CREATE_LINK ../../bin/snapshot-cargo ${PROJECT_BINARY_DIR}/lib/snapshot/${role} SYMBOLIC)
endforeach()
