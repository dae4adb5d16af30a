add_library(ostraca_query_script STATIC differential/grammar.cpp runner/render.cpp runner/script.cpp)
target_compile_definitions(ostraca_query_script
  INTERFACE OSTRACA_QUERY_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(ostraca_query_script PUBLIC ostraca_test_support)

add_executable(query-runner runner/main.cpp)
target_link_libraries(query-runner PRIVATE ostraca_query_script)
add_test(NAME query-single COMMAND query-runner --shape single)
add_test(NAME query-cluster COMMAND query-runner --shape cluster)

add_executable(query-differential differential/main.cpp differential/subject.cpp)
target_link_libraries(query-differential PRIVATE ostraca_query_script Boost::program_options)
add_test(NAME query-differential COMMAND query-differential)
