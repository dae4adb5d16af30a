# Needs `npm ci` in this folder first, which tests/run.sh does.
if(TARGET ostraca-router)
  add_test(NAME clients COMMAND npm test WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(clients PROPERTIES ENVIRONMENT OSTRACA_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  foreach(name IN ITEMS monitoring dashboard http-login)
    add_test(NAME ${name} COMMAND node --test --test-reporter=spec ${name}.test.js
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT OSTRACA_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  endforeach()
  if(NOT OSTRACA_SANITIZERS)
    add_test(NAME package COMMAND node --test --test-reporter=spec package.test.js
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(package PROPERTIES ENVIRONMENT OSTRACA_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  endif()
endif()
