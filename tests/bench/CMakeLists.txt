file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ostraca-bench ${sources})
target_link_libraries(ostraca-bench PRIVATE ostraca_test_support)
if(NOT OSTRACA_SANITIZERS)
  # The driver allocates freely, on cores that it shares with the servers.
  target_link_libraries(ostraca-bench PRIVATE PkgConfig::jemalloc)
endif()

if(TARGET ostraca-router)
  add_test(NAME bench-smoke COMMAND ostraca-bench --smoke)
endif()
