# The Debian package: `cpack --config build/CPackConfig.cmake`.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME snapshot)
set(CPACK_PACKAGE_CONTACT "Snapshot maintainers" CACHE STRING "The Debian package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION
  "A clang plugin and a runtime for programs that map a file, change it with
ordinary stores and call msync. After any crash the file holds exactly what it
held at one of those calls.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

# dpkg-shlibdeps adds the libraries.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
list(TRANSFORM SNAPSHOT_LLVM PREPEND clang- OUTPUT_VARIABLE clangs)
list(POP_FRONT clangs CPACK_DEBIAN_PACKAGE_DEPENDS)
list(JOIN clangs ", " CPACK_DEBIAN_PACKAGE_SUGGESTS)

include(CPack)
