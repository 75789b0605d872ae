# Shields Snapshot's targets from the settings of a project that includes it. Nothing here reaches
# that project's own targets.

# A project with no build type must not get an unoptimized runtime.
add_compile_options($<$<CONFIG:>:-O2>)
# Its warnings are not ours to fix, and clang cannot load a plugin that needs a sanitizer.
add_compile_options(-w -fno-sanitize=all)
add_link_options(-fno-sanitize=all)

# The parts find each other by file name, and by symbols that these settings would hide or merge.
set(CMAKE_DEBUG_POSTFIX "")
set(CMAKE_CXX_VISIBILITY_PRESET default)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
set(CMAKE_UNITY_BUILD OFF)
