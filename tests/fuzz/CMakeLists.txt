file(GLOB sources CONFIGURE_DEPENDS targets/*.cpp)
add_executable(fuzz ${sources} mutator.cpp scripts.cpp target.cpp)
target_link_libraries(fuzz PRIVATE ostraca_shard ostraca_query_script)

if(OSTRACA_SANITIZERS MATCHES fuzzer)
  target_sources(fuzz PRIVATE libfuzzer.cpp)
  # Only the product's coverage should guide it.
  target_compile_options(fuzz PRIVATE -fno-sanitize=fuzzer-no-link)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
else()
  target_sources(fuzz PRIVATE smoke.cpp)
  target_compile_options(fuzz PRIVATE -O0)
  add_test(NAME fuzz-smoke COMMAND fuzz)
endif()

add_executable(fuzz-commands commands.cpp mutator.cpp scripts.cpp)
target_link_libraries(fuzz-commands PRIVATE ostraca_query_script)
