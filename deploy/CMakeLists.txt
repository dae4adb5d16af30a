ostraca_library(ostraca_deploy PUBLIC ostraca_server PRIVATE Boost::program_options
                PkgConfig::compression)
ostraca_program(ostraca ostraca_deploy)
