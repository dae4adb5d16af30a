ostraca_library(ostraca_server
  PUBLIC ostraca_proto Threads::Threads
  PRIVATE OpenSSL::SSL OpenSSL::Crypto Boost::context Boost::program_options PkgConfig::pcre2 PkgConfig::spdlog PkgConfig::xxhash
          PkgConfig::icu PkgConfig::yaml ${CCTZ_LIBRARY} ${DECIMAL_LIBRARY} ${S2_LIBRARY}
          ${absl_LINK_LIBRARIES} ${STEMMER_LIBRARY})
set_property(SOURCE version.cpp PROPERTY COMPILE_DEFINITIONS OSTRACA_VERSION="${PROJECT_VERSION}")
