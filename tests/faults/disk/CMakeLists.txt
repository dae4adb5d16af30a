add_library(ostraca-disk MODULE preload.cpp device.cpp ledger.cpp)
set_target_properties(ostraca-disk PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_compile_options(ostraca-disk PRIVATE -O1 -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(ostraca-disk PRIVATE -fno-sanitize=all)

add_library(ostraca_fault_disk STATIC simulated_disk.cpp power_loss.cpp ledger.cpp)
target_compile_options(ostraca_fault_disk PRIVATE -O0)
add_dependencies(ostraca_fault_disk ostraca-disk)

file(GLOB cases CONFIGURE_DEPENDS cases/*.cpp)
add_executable(disk-tests ${cases})
target_compile_options(disk-tests PRIVATE -O0)
target_link_libraries(disk-tests PRIVATE ostraca_fault_disk ostraca_test_support Catch2::Catch2WithMain)

add_test(NAME faults-disk COMMAND disk-tests --durations yes)
set_tests_properties(faults-disk PROPERTIES RUN_SERIAL ON TIMEOUT 1800)
