# It builds Snapshot a second time, for AArch64. scripts/test-aarch64 runs the rest, on a real kernel.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  snapshot_add_pytest(test_emulated.py COST 300 TIMEOUT 3000)
endif()
