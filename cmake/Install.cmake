# The install tree. Its layout is fixed, with lib/ on every system, because the drivers, the command
# and the package files find the other parts relative to themselves.
include(CMakePackageConfigHelpers)

install(TARGETS snapshot-cc snapshot-c++ snapshot-cargo snapshot-command DESTINATION bin)
install(TARGETS snapshot snapshot-wrappers snapshot-pool DESTINATION lib)
install(TARGETS ${SNAPSHOT_PLUGINS} snapshot-wrappers-stub DESTINATION lib/snapshot)
if(TARGET snapshot-nats-store)
  install(TARGETS snapshot-nats-store DESTINATION lib/snapshot)
endif()
install(DIRECTORY runtime/include/snapshot pool/include/snapshot DESTINATION include)

install(FILES ${PROJECT_BINARY_DIR}/lib/snapshot/snapshot-rustc
  ${PROJECT_BINARY_DIR}/lib/snapshot/snapshot-rustdoc DESTINATION lib/snapshot)
install(DIRECTORY bindings/rust/src DESTINATION share/snapshot/rust)
install(FILES bindings/rust/Cargo.toml DESTINATION share/snapshot/rust)

configure_file(cmake/snapshot.pc.in lib/pkgconfig/snapshot.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lib/pkgconfig/snapshot.pc DESTINATION lib/pkgconfig)

install(FILES archive/snapshot-archive@.service DESTINATION lib/systemd/system)

set(package lib/cmake/Snapshot)
configure_file(cmake/SnapshotConfig.cmake.in ${package}/SnapshotConfig.cmake @ONLY)
configure_file(cmake/SnapshotTarget.cmake ${package}/SnapshotTarget.cmake COPYONLY)
# A program written against one release works with all later ones.
write_basic_package_version_file(${package}/SnapshotConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/${package} DESTINATION lib/cmake)

foreach(section IN ITEMS 1 3 7)
  install(DIRECTORY man/ DESTINATION share/man/man${section} FILES_MATCHING PATTERN *.${section})
endforeach()
install(DIRECTORY docs DESTINATION share/doc/snapshot)
install(FILES README.md DESTINATION share/doc/snapshot OPTIONAL)
install(FILES LICENSE DESTINATION share/doc/snapshot RENAME copyright)
