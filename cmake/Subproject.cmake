# Snapshot::Snapshot for a project that uses add_subdirectory or FetchContent.
set(plugin SnapshotPass-${SNAPSHOT_DEFAULT_LLVM})
snapshot_add_target($<TARGET_FILE:${plugin}> ${PROJECT_BINARY_DIR}/include
  snapshot-wrappers snapshot snapshot-pool GLOBAL)

# Ninja compiles a target's sources without waiting for the libraries that it depends on, but it
# does wait for a custom target.
add_custom_target(snapshot_plugin)
add_dependencies(snapshot_plugin ${plugin})
add_dependencies(Snapshot::Snapshot snapshot_plugin)

if(SNAPSHOT_TOOLS)
  return()
endif()

# Only what the project links is built, and only the libraries that its programs load are installed.
get_property(parts DIRECTORY PROPERTY SUBDIRECTORIES)
foreach(part IN LISTS parts)
  get_property(targets DIRECTORY ${part} PROPERTY BUILDSYSTEM_TARGETS)
  set_property(DIRECTORY ${part} PROPERTY EXCLUDE_FROM_ALL ON)
  foreach(target IN LISTS targets)
    get_property(type TARGET ${target} PROPERTY TYPE)
    if(type STREQUAL SHARED_LIBRARY)
      install(TARGETS ${target} DESTINATION lib OPTIONAL)
    endif()
  endforeach()
endforeach()
