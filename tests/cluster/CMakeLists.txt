file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cluster-tests ${sources})
target_compile_options(cluster-tests PRIVATE -O0)
target_compile_definitions(cluster-tests PRIVATE OSTRACA_SANITIZED=${OSTRACA_SANITIZED})
target_link_libraries(cluster-tests PRIVATE ostraca_server ostraca_test_support Catch2::Catch2WithMain)

if(TARGET ostraca-router)
  add_test(NAME cluster COMMAND cluster-tests --durations yes)
  # Other tests running alongside would lengthen the failovers that these measure.
  set_tests_properties(cluster PROPERTIES RUN_SERIAL ON TIMEOUT 3600)
endif()
