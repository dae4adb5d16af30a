ostraca_library(ostraca_shard
  PUBLIC ostraca_server
  PRIVATE ${RAFT_LIBRARY} PkgConfig::xxhash
          ${ROCKSDB_LIBRARY} PkgConfig::compression PkgConfig::lz4 BZip2::BZip2)
ostraca_program(ostraca-shard ostraca_shard)
# It chooses vector code while the program is loaded, before ThreadSanitizer has started.
set_property(SOURCE planner/column_range.cpp PROPERTY COMPILE_OPTIONS -fno-sanitize=thread)
