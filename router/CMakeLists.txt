ostraca_library(ostraca_router PUBLIC ostraca_server)
ostraca_program(ostraca-router ostraca_router)

set(assets_folder ${CMAKE_CURRENT_SOURCE_DIR}/dashboard/assets)
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
file(GLOB assets CONFIGURE_DEPENDS ${assets_folder}/*)
add_custom_command(OUTPUT assets.cpp
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${assets_folder} -DOUTPUT=assets.cpp -P ${embed}
  DEPENDS ${assets} ${embed})
target_sources(ostraca_router PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/assets.cpp)
