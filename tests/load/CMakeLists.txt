file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ostraca-load ${sources} ../cluster/raw_connection.cpp)
target_compile_options(ostraca-load PRIVATE -O0)
target_link_libraries(ostraca-load PRIVATE ostraca_test_support)

# A sanitizer's own memory is more than the cases allow a server.
if(TARGET ostraca-router AND NOT OSTRACA_SANITIZERS)
  add_test(NAME load COMMAND ostraca-load --small)
  set_tests_properties(load PROPERTIES RUN_SERIAL ON TIMEOUT 600)
endif()
