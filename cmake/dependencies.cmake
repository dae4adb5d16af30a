# Everything comes from the distribution's packages, which deploy/build.sh installs.
find_package(Boost 1.81 REQUIRED COMPONENTS context program_options)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

pkg_check_modules(bson REQUIRED IMPORTED_TARGET libbson-1.0)
pkg_check_modules(compression REQUIRED IMPORTED_TARGET snappy zlib libzstd)
pkg_check_modules(fmt REQUIRED IMPORTED_TARGET fmt)
pkg_check_modules(icu REQUIRED IMPORTED_TARGET icu-i18n icu-uc)
pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(spdlog REQUIRED IMPORTED_TARGET spdlog)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)
# The adapter's guards and memory rules are those of this one version.
pkg_check_modules(raft REQUIRED raft=0.22.1)
# Linked in, so that an upgrade cannot replace it, and the package needs no backports.
find_library(RAFT_LIBRARY libraft.a REQUIRED)

# The shared library pays for a call at every thread-local variable and internal function.
find_library(ROCKSDB_LIBRARY librocksdb.a REQUIRED)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
find_package(BZip2 REQUIRED)
find_library(CCTZ_LIBRARY cctz REQUIRED)
find_library(DECIMAL_LIBRARY bidgcc000 REQUIRED)
find_library(S2_LIBRARY s2 REQUIRED)
# What the inline code of S2's headers calls.
pkg_check_modules(absl REQUIRED absl_flat_hash_map absl_synchronization)
find_library(STEMMER_LIBRARY libstemmer.a REQUIRED)
