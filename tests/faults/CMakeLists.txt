add_subdirectory(disk)

add_library(fault-preload MODULE preload/preload.cpp)
set_target_properties(fault-preload PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_compile_options(fault-preload PRIVATE -fno-sanitize=all)
target_link_options(fault-preload PRIVATE -fno-sanitize=all)

set(testbed network.cpp node.cpp testbed.cpp)
add_library(ostraca_testbed STATIC ${testbed})
target_compile_options(ostraca_testbed PRIVATE -O0)
target_link_libraries(ostraca_testbed PUBLIC ostraca_test_support ostraca_fault_disk)
add_dependencies(ostraca_testbed fault-preload)

file(GLOB cases CONFIGURE_DEPENDS cases/*.cpp)
add_executable(fault-cases ${cases})
target_compile_options(fault-cases PRIVATE -O0)
target_link_libraries(fault-cases PRIVATE ostraca_testbed Catch2::Catch2WithMain)
add_test(NAME faults-cases COMMAND fault-cases)
set_tests_properties(faults-cases PROPERTIES RUN_SERIAL ON TIMEOUT 900)

file(GLOB checkers CONFIGURE_DEPENDS checkers/*.cpp)
set(checker_tests ${checkers})
list(FILTER checkers EXCLUDE REGEX "_test\\.cpp$")
list(FILTER checker_tests INCLUDE REGEX "_test\\.cpp$")
add_library(ostraca_checkers STATIC ${checkers})
target_link_libraries(ostraca_checkers PUBLIC ostraca_test_support)
add_executable(unit-checkers ${checker_tests})
target_compile_options(unit-checkers PRIVATE -O0)
target_link_libraries(unit-checkers PRIVATE ostraca_checkers Catch2::Catch2WithMain)
add_test(NAME unit-checkers COMMAND unit-checkers)

file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cpp workloads/*.cpp)
list(REMOVE_ITEM sources ${testbed})
add_executable(fault-runs ${sources})
target_compile_options(fault-runs PRIVATE -O0)
target_link_libraries(fault-runs PRIVATE ostraca_checkers ostraca_testbed Boost::program_options)

add_test(NAME faults COMMAND fault-runs --runs 8)
set_tests_properties(faults PROPERTIES RUN_SERIAL ON TIMEOUT 900)

include(broken_builds.cmake)
