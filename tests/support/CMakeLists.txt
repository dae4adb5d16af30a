ostraca_library(ostraca_test_support
  PUBLIC ostraca_proto Threads::Threads
  PRIVATE OpenSSL::Crypto PkgConfig::mongoc)
