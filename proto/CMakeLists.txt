ostraca_library(ostraca_proto
  PUBLIC PkgConfig::fmt
  PRIVATE PkgConfig::bson PkgConfig::compression OpenSSL::Crypto Boost::headers ${DECIMAL_LIBRARY})
