ostraca_library(ostraca_shard
  PUBLIC ostraca_server
  PRIVATE ${RAFT_LIBRARY} PkgConfig::xxhash
          ${ROCKSDB_LIBRARY} PkgConfig::compression PkgConfig::lz4 BZip2::BZip2)
ostraca_program(ostraca-shard ostraca_shard)
