file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(bank-test ${sources})
target_compile_options(bank-test PRIVATE -O0)
target_link_libraries(bank-test PRIVATE ostraca_test_support)

add_test(NAME faults-bank COMMAND bank-test)
set_tests_properties(faults-bank PROPERTIES RUN_SERIAL ON TIMEOUT 900)
