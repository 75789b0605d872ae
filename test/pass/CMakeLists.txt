# Runs the files below this folder through lit, once for each plugin.
foreach(major IN LISTS SNAPSHOT_LLVM)
  set(tools ${SNAPSHOT_LLVM_${major}_BINDIR})
  find_program(SNAPSHOT_LLVM_${major}_LIT NAMES lit.py lit llvm-lit
    HINTS ${tools}/../build/utils/lit ${tools} NAMES_PER_DIR REQUIRED)
  add_test(NAME pass/llvm-${major}
    COMMAND ${SNAPSHOT_PYTHON} -B ${SNAPSHOT_LLVM_${major}_LIT} --verbose --workers=1
      -Dmajor=${major} -Dtools=${tools} -Dplugin=$<TARGET_FILE:SnapshotPass-${major}>
      -Doutput=${CMAKE_CURRENT_BINARY_DIR}/${major} ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(pass/llvm-${major} PROPERTIES LABELS pass TIMEOUT 300)
endforeach()
