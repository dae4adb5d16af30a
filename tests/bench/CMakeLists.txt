file(GLOB sources CONFIGURE_DEPENDS *.cpp survey/*.cpp)
add_executable(ostraca-bench ${sources})
target_compile_definitions(ostraca-bench
  PRIVATE OSTRACA_SURVEY_CASES="${CMAKE_CURRENT_SOURCE_DIR}/survey/cases.txt")
target_link_libraries(ostraca-bench PRIVATE ostraca_test_support)
if(NOT OSTRACA_SANITIZERS)
  # The driver allocates freely, on cores that it shares with the servers.
  target_link_libraries(ostraca-bench PRIVATE PkgConfig::jemalloc)
endif()

if(TARGET ostraca-router)
  add_test(NAME bench-smoke COMMAND ostraca-bench --smoke)
  add_test(NAME survey-smoke COMMAND ostraca-bench --survey --smoke)
  add_test(NAME scale-out-smoke COMMAND ostraca-bench --scale-out --smoke)
endif()
