# Chooses the LLVM versions to build plugins for. Sets, with N an LLVM major:
#   SNAPSHOT_LLVM                 the majors, of which the drivers use the first
#   SNAPSHOT_LLVM_<N>_BINDIR      where that LLVM's clang and tools are
#   SNAPSHOT_LLVM_<N>_INCLUDEDIR  its headers
#   SNAPSHOT_CLANG                the first one's clang
set(SNAPSHOT_LLVM 19 CACHE STRING "LLVM majors to build plugins for; the drivers use the first")

foreach(major IN LISTS SNAPSHOT_LLVM)
  find_program(SNAPSHOT_LLVM_${major}_CONFIG llvm-config-${major} REQUIRED)
  foreach(directory IN ITEMS bindir includedir)
    string(TOUPPER ${directory} name)
    execute_process(
      COMMAND ${SNAPSHOT_LLVM_${major}_CONFIG} --${directory}
      OUTPUT_VARIABLE SNAPSHOT_LLVM_${major}_${name}
      OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
endforeach()

list(GET SNAPSHOT_LLVM 0 major)
set(SNAPSHOT_CLANG ${SNAPSHOT_LLVM_${major}_BINDIR}/clang)
