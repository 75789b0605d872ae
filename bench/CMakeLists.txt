# Every workload is compiled by one clang with one set of flags, whichever compiler CMake uses. The
# Snapshot builds go through the drivers, which run that same clang.

set(plugin SnapshotPass-${SNAPSHOT_DEFAULT_LLVM})
set(libraries snapshot snapshot-wrappers snapshot-pool)
set(flags -O2 -g1 -DNDEBUG -Wall -Wextra $<$<BOOL:${SNAPSHOT_WERROR}>:-Werror>
  -I${CMAKE_CURRENT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/examples)

set(plain_cc ${SNAPSHOT_CLANG})
set(plain_cxx ${SNAPSHOT_CLANG}++)
set(snapshot_cc $<TARGET_FILE:snapshot-cc>)
set(snapshot_cxx $<TARGET_FILE:snapshot-c++>)
set(snapshot_flags -DBENCH_SNAPSHOT)
set(snapshot_depends snapshot-cc snapshot-c++ ${plugin})
set(pmdk_cxx ${plain_cxx})
set(pmdk_flags -DBENCH_PMDK)
set(pool_cxx ${snapshot_cxx})
set(pool_flags -DBENCH_POOL)
set(pool_depends ${snapshot_depends})
set(malloc_cxx ${plain_cxx})
set(malloc_flags -DBENCH_MALLOC)

# Sets `object` to SOURCE compiled for BUILD, which is plain, snapshot, pmdk, pool or malloc.
function(bench_object source build)
  string(MAKE_C_IDENTIFIER ${source}-${build} name)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  set(object ${object} PARENT_SCOPE)
  if(TARGET bench_${name})
    return()
  endif()
  set(compiler ${${build}_cxx} -std=c++20)
  if(source MATCHES "\\.c$")
    set(compiler ${${build}_cc})
  endif()
  cmake_path(ABSOLUTE_PATH source)
  add_custom_command(OUTPUT ${object}
    COMMAND ${compiler} ${flags} ${${build}_flags} -MD -MF ${object}.d -c ${source} -o ${object}
    DEPENDS ${source} ${${build}_depends}
    DEPFILE ${object}.d
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(bench_${name} DEPENDS ${object})
endfunction()

# Adds the target bench-NAME, which builds bench/NAME. FIRST and LINK go round the objects. The
# sources after PLAIN are compiled without Snapshot, as the harness is.
function(bench_program name build)
  cmake_parse_arguments(PARSE_ARGV 2 arg "OPTIONAL" "" "FIRST;LINK;PLAIN")
  add_custom_target(bench-${name} DEPENDS ${name})
  set(objects)
  foreach(source IN ITEMS harness/harness.cpp ${arg_PLAIN})
    bench_object(${source} plain)
    list(APPEND objects ${object})
  endforeach()
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    bench_object(${source} ${build})
    list(APPEND objects ${object})
  endforeach()
  # An object that two programs share needs a target of its own, or Make builds it twice at once.
  foreach(object IN LISTS objects)
    cmake_path(GET object STEM stem)
    add_dependencies(bench-${name} bench_${stem})
  endforeach()
  add_custom_command(OUTPUT ${name}
    COMMAND ${${build}_cxx} ${arg_FIRST} ${objects} ${arg_LINK} -o ${name}
    DEPENDS ${objects}
    VERBATIM)
  if(build MATCHES "snapshot|pool")
    add_dependencies(bench-${name} ${libraries})
  endif()
  if(NOT arg_OPTIONAL)
    add_dependencies(bench bench-${name})
  endif()
endfunction()

# Adds the target bench-NAME, which builds bench/NAME-at-N: the same objects, N bytes further on.
function(bench_placements name build)
  add_custom_target(bench-${name})
  # The step reaches each 16 bytes of a cache line, and other lines of a page.
  foreach(bytes RANGE 0 3696 528)
    set(padding ${CMAKE_CURRENT_BINARY_DIR}/padding-${bytes}.c)
    file(CONFIGURE OUTPUT ${padding} CONTENT "__asm__(\".text; .p2align 6; .skip ${bytes}\");\n")
    bench_program(${name}-at-${bytes} ${build} ${ARGN} FIRST -x c ${padding} -x none)
    add_dependencies(bench-${name} bench-${name}-at-${bytes})
  endforeach()
endfunction()

if(SNAPSHOT_BENCH)
  add_custom_target(bench ALL)
else()
  add_custom_target(bench)
endif()

foreach(build IN ITEMS plain snapshot)
  bench_program(updates-${build} ${build} updates/main.cpp updates/mapped.cpp)
  bench_program(structures-${build} ${build} structures/main.cpp PLAIN harness/ssd.cpp)
  bench_program(dense-${build} ${build} workloads/dense.cpp)
  bench_program(rewrite-${build} ${build} workloads/rewrite.cpp)
  bench_program(forks-${build} ${build} workloads/forks.cpp)
  bench_program(stores-${build} ${build} workloads/stores.cpp)
  bench_program(opens-${build} ${build} workloads/opens.cpp)
  bench_object(workloads/idle.c ${build})
  add_custom_command(TARGET bench-opens-${build} POST_BUILD
    COMMAND ${${build}_cc} ${object} -o opens-${build}-idle
    VERBATIM)
  add_dependencies(bench-opens-${build} bench_workloads_idle_c_${build})
  bench_placements(unmapped-${build} ${build} workloads/unmapped.cpp workloads/unmapped_kernels.c)
endforeach()
bench_program(updates-pmdk plain updates/main.cpp updates/pmdk.cpp LINK -lpmemobj)
bench_program(updates-lmdb plain updates/main.cpp updates/lmdb.cpp LINK -llmdb)
bench_program(updates-sqlite plain updates/main.cpp updates/sqlite.cpp LINK -lsqlite3)
bench_program(updates-models plain updates/main.cpp updates/models.cpp)
bench_program(structures-pmdk pmdk structures/main.cpp PLAIN harness/ssd.cpp LINK -lpmemobj)
bench_program(structures-pool pool structures/main.cpp PLAIN harness/ssd.cpp)
bench_program(structures-malloc malloc structures/main.cpp PLAIN harness/ssd.cpp)
bench_program(pools snapshot workloads/pools.cpp)
bench_program(groups snapshot workloads/groups.cpp LINK -lsqlite3)
bench_program(persist plain workloads/persist.cpp LINK -lpmem)
bench_program(recovery snapshot workloads/recovery.cpp)
bench_program(history snapshot workloads/history.cpp LINK -lnats)
add_dependencies(bench-history snapshot-command)
bench_program(readers snapshot workloads/readers.cpp)
add_dependencies(bench-readers snapshot-command)
bench_program(deaths snapshot workloads/deaths.cpp)
bench_program(objects-snapshot snapshot objects/main.cpp objects/store.cpp
  ../examples/objectstore/store.cpp)
bench_program(objects-redis plain objects/main.cpp objects/redis.cpp LINK -lhiredis)

# RocksDB is large, so only scripts/bench installs it.
find_library(SNAPSHOT_ROCKSDB rocksdb)
if(SNAPSHOT_ROCKSDB)
  bench_program(updates-rocksdb plain updates/main.cpp updates/rocksdb.cpp LINK ${SNAPSHOT_ROCKSDB})
else()
  add_custom_target(bench-updates-rocksdb)
endif()

# Kyoto Cabinet is downloaded and takes minutes to build, so only its own targets ask for it.
function(bench_kyoto build)
  set(example ${PROJECT_SOURCE_DIR}/examples/kyotocabinet)
  set(prefix ${CMAKE_CURRENT_BINARY_DIR}/kyotocabinet-${build})
  file(GLOB patches ${example}/*.patch)
  add_custom_command(OUTPUT ${prefix}/stamp
    COMMAND ${CMAKE_COMMAND} -E env --modify PATH=path_list_prepend:$<TARGET_FILE_DIR:snapshot-c++>
      ${example}/build ${ARGN} --only= ${prefix}
    COMMAND ${CMAKE_COMMAND} -E touch ${prefix}/stamp
    DEPENDS ${example}/build ${patches} ${${build}_depends}
    VERBATIM)
  add_custom_target(bench_kyotocabinet_${build} DEPENDS ${prefix}/stamp)
  add_dependencies(bench_kyotocabinet_${build} snapshot-cc snapshot-c++ ${plugin} ${libraries})

  list(APPEND ${build}_flags -isystem ${prefix}/include)
  list(APPEND ${build}_depends bench_kyotocabinet_${build} ${prefix}/stamp)
  bench_program(kyoto-${build} ${build} workloads/kyoto.cpp OPTIONAL
    LINK -L${prefix}/lib -Wl,-rpath,${prefix}/lib -lkyotocabinet)
endfunction()
bench_kyoto(plain --stock)
bench_kyoto(snapshot)

# These download packages, so only their own targets ask for them. cargo and pip keep track of changes.
function(bench_rust name cargo)
  add_custom_target(bench-${name}
    COMMAND ${cargo} build --quiet --release --bin ${name} --target-dir ${name}-target
      --manifest-path ${CMAKE_CURRENT_SOURCE_DIR}/languages/rust/Cargo.toml
    COMMAND ${CMAKE_COMMAND} -E copy ${name}-target/release/${name} ${name}
    VERBATIM)
endfunction()
bench_rust(updates-redb cargo)
bench_rust(updates-rust $<TARGET_FILE:snapshot-cargo>)
add_dependencies(bench-updates-rust snapshot-cargo snapshot-cc ${libraries})

set(python ${CMAKE_CURRENT_BINARY_DIR}/python/bin/python)
file(CONFIGURE OUTPUT checkpoint
  CONTENT "#!/bin/sh\nexec '${python}' '${CMAKE_CURRENT_SOURCE_DIR}/languages/checkpoint.py' \"$@\"\n")
add_custom_target(bench-checkpoint
  COMMAND /usr/bin/python3 -m venv python
  COMMAND ${python} -m pip install --quiet ${PROJECT_SOURCE_DIR}
  COMMAND chmod +x checkpoint
  VERBATIM)

# Never built. It gives clang-tidy and editors a compile command for each source.
file(GLOB_RECURSE sources *.c *.cpp ../examples/objectstore/*.cpp)
add_library(bench_sources OBJECT EXCLUDE_FROM_ALL ${sources})
target_include_directories(bench_sources PRIVATE . ../examples ${PROJECT_BINARY_DIR}/include)
target_compile_definitions(bench_sources PRIVATE BENCH_SNAPSHOT)
