include(GNUInstallDirs)

add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers -fno-omit-frame-pointer
                    -ffunction-sections -fdata-sections)
add_link_options(LINKER:--as-needed LINKER:--gc-sections)
include_directories(${PROJECT_SOURCE_DIR})
set(OSTRACA_SANITIZED 0)
if(OSTRACA_SANITIZERS)
  set(OSTRACA_SANITIZED 1)
  add_compile_options(-fsanitize=${OSTRACA_SANITIZERS} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${OSTRACA_SANITIZERS})
endif()

# A static library of every source file below the current folder, except main.cpp.
function(ostraca_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} ${ARGN})
endfunction()

# An installed program, made of the current folder's main.cpp and a library.
function(ostraca_program name library)
  add_executable(${name} main.cpp)
  target_link_libraries(${name} PRIVATE ${library})
  if(NOT OSTRACA_SANITIZERS)
    target_link_libraries(${name} PRIVATE PkgConfig::jemalloc)
  endif()
  install(TARGETS ${name})
endfunction()
