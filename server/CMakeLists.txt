ostraca_library(ostraca_server
  PUBLIC ostraca_proto Threads::Threads
  PRIVATE OpenSSL::SSL OpenSSL::Crypto Boost::context Boost::program_options PkgConfig::pcre2 PkgConfig::spdlog PkgConfig::xxhash
          PkgConfig::icu PkgConfig::yaml ${CCTZ_LIBRARY} ${DECIMAL_LIBRARY} ${S2_LIBRARY}
          ${absl_LINK_LIBRARIES} ${STEMMER_LIBRARY})
set_property(SOURCE version.cpp PROPERTY COMPILE_DEFINITIONS OSTRACA_VERSION="${PROJECT_VERSION}")
if(OSTRACA_SANITIZERS MATCHES address)
  # Under this sanitizer Abseil's B-tree has another layout than the one compiled into libs2.
  file(GLOB uses_s2 query/geo/*.cpp)
  set_property(SOURCE ${uses_s2} PROPERTY COMPILE_OPTIONS -fno-sanitize=address)
endif()
