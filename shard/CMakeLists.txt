ostraca_library(ostraca_shard
  PUBLIC ostraca_server
  PRIVATE PkgConfig::raft PkgConfig::rocksdb PkgConfig::xxhash)
ostraca_program(ostraca-shard ostraca_shard)
