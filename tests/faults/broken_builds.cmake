# A shard that lacks one safeguard, and a test that fault runs with these options notice.
function(ostraca_broken_build name)
  add_executable(broken-${name} ${PROJECT_SOURCE_DIR}/shard/main.cpp)
  target_compile_options(broken-${name} PRIVATE -Wno-unused-parameter)
  target_link_libraries(broken-${name} PRIVATE ostraca_shard)
  add_test(NAME faults-catch-${name}
    COMMAND fault-runs --shard-program broken-${name} --runs 12 ${ARGN})
  set_tests_properties(faults-catch-${name} PROPERTIES RUN_SERIAL ON TIMEOUT 900)
endfunction()

# Gives it a changed copy of a source file, which the linker takes instead of the library's.
function(ostraca_break name source sound broken)
  set(original ${PROJECT_SOURCE_DIR}/${source})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
  file(READ ${original} code)
  string(REPLACE "${sound}" "${broken}" changed "${code}")
  if(changed STREQUAL code)
    message(FATAL_ERROR "The broken build ${name} replaces '${sound}', which ${source} lacks")
  endif()
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/${name}/${source})
  file(GENERATE OUTPUT ${copy} CONTENT "${changed}")
  target_sources(broken-${name} PRIVATE ${copy})
endfunction()

ostraca_broken_build(no-lease --shape set --workloads register --faults depose --expect lineariz)
ostraca_break(no-lease shard/replication/member_leading.cpp "now_millis() < end" "true")

ostraca_broken_build(no-wait --shape cluster --workloads bank --faults delay --expect total)
ostraca_break(no-wait shard/storage/snapshot.cpp "= transaction.wait()" "= std::nullopt")

# Its log also admits that nothing was synced. Otherwise it would find damage, and refuse to start.
# Under seed 1 its set gets no primary after the blackout, so there is no read to judge.
ostraca_broken_build(no-fsync
  --seed 2 --shape set --workloads sets --faults blackout --expect lost)
ostraca_break(no-fsync shard/replication/disk.cpp "file_.sync()" "if (offset_ == 0) file_.sync()")
ostraca_break(no-fsync shard/replication/segment.cpp
  ".synced_bytes = static_cast<std::uint32_t>(end_)" ".synced_bytes = 0")
