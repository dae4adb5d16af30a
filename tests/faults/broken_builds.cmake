# A shard that lacks one safeguard, and a test that the fault runs notice. The program is made of a
# changed copy of one source file, which the linker takes instead of the library's.
function(ostraca_broken_build name source sound broken)
  cmake_parse_arguments(PARSE_ARGV 4 the "" "" RUN)
  set(original ${PROJECT_SOURCE_DIR}/${source})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
  file(READ ${original} code)
  string(REPLACE "${sound}" "${broken}" changed "${code}")
  if(changed STREQUAL code)
    message(FATAL_ERROR "The broken build ${name} replaces '${sound}', which ${source} lacks")
  endif()
  file(GENERATE OUTPUT ${name}.cpp CONTENT "${changed}")

  add_executable(broken-${name}
    ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp ${PROJECT_SOURCE_DIR}/shard/main.cpp)
  target_compile_options(broken-${name} PRIVATE -Wno-error)
  target_link_libraries(broken-${name} PRIVATE ostraca_shard)
  add_test(NAME faults-catch-${name}
    COMMAND fault-runs --shard-program broken-${name} --runs 12 ${the_RUN})
  set_tests_properties(faults-catch-${name} PROPERTIES RUN_SERIAL ON TIMEOUT 900)
endfunction()

ostraca_broken_build(no-lease shard/replication/member_leading.cpp
  "now_millis() < end" "true"
  RUN --shape set --workloads register --faults depose --expect lineariz)
ostraca_broken_build(no-wait shard/storage/snapshot.cpp
  "= transaction.wait()" "= std::nullopt"
  RUN --shape cluster --workloads bank --faults delay --expect total)
ostraca_broken_build(no-fsync shard/replication/disk.cpp
  "::fdatasync(descriptor_.get()) != 0" "false"
  RUN --shape set --workloads sets --faults blackout --expect lost)
