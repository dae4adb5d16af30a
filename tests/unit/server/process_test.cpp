#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "proto/error.h"
#include "proto/json.h"
#include "server/process/data_folder.h"
#include "server/process/options.h"
#include "server/process/resources.h"
#include "tests/support/machine.h"

namespace ostraca {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;
using Strings = std::vector<std::string>;
using Words = std::vector<const char*>;

Options parse(Words words, Program program = Program::kShard) {
  words.insert(words.begin(), "server");
  return parse_options(program, static_cast<int>(words.size()), words.data());
}

Options parse_file(std::string_view yaml, Words words = {}) {
  const test::TemporaryFolder folder;
  const std::string path = folder.path() + "/server.yaml";
  write_file(path, yaml);
  words.insert(words.end(), {"-f", path.c_str()});
  return parse(words);
}

// "CodeName: message", or empty if nothing is thrown.
std::string failure_of(FunctionRef<void()> action) {
  try {
    action();
    return "";
  } catch (const Error& error) {
    return code_name(error.code()) + ": " + error.what();
  }
}

TEST_CASE("options default to MongoDB's, on loopback") {
  const Options options = parse({});
  CHECK(options.port == 27017);
  CHECK(options.bind_hosts == Strings{"127.0.0.1"});
  CHECK(options.db_path == "/data/db");
  CHECK(options.compressors == Strings{"snappy", "zstd", "zlib"});
  CHECK(options.memory_bytes == usable_memory_bytes() / 4);
  CHECK(options.log_level == log::Level::kInfo);
  CHECK(options.parsed.empty());
  CHECK(parse({"--shardsvr"}).port == 27018);
  CHECK(parse({"--configsvr", "--replSet", "c"}, Program::kConfigServer).port == 27019);
  CHECK(parse({"--configdb", "c/a:1"}, Program::kRouter).port == 27017);
}

TEST_CASE("flags fill in the options") {
  const Options options =
      parse({"--port=5", "--bind_ip", "a, b,a", "--cacheSizeGB", "0.5", "--oplogSize", "3",
             "--setParameter", "x=1=2", "--setParameter=y=", "--replSet", "rs", "--logappend",
             "--noauth"});
  CHECK(options.port == 5);
  CHECK(options.bind_hosts == Strings{"a", "b"});
  CHECK(options.memory_bytes == 512 << 20);
  CHECK(options.log_retention_bytes == 3 << 20);
  CHECK(options.parameters == std::vector<ParameterSetting>{{"x", "1=2"}, {"y", ""}});
  CHECK(options.replica_set == "rs");
  CHECK(options.log_append);
  CHECK(parse({"--bind_ip_all", "--auth"}).bind_hosts == Strings{"0.0.0.0"});
  CHECK(parse({"--networkMessageCompressors", "disabled"}).compressors.empty());

  const Options router = parse({"--configdb", "cfg/a:1,b"}, Program::kRouter);
  CHECK(router.config_set == "cfg");
  CHECK(router.config_hosts == Strings{"a:1", "b:27017"});
}

TEST_CASE("verbosity is counted in letters") {
  const auto [flag, level] = GENERATE(
      table<const char*, int>({{"-v", 1}, {"-vvv", 3}, {"--verbose", 1}, {"--verbose=vv", 2}}));
  const Options options = parse({flag, "--noauth"});
  CHECK(options.log_level == log::Level::kDebug);
  CHECK(options.parsed["systemLog"].as_document()["verbosity"].identical(level));
}

TEST_CASE("a bad flag is refused by name") {
  const auto [words, message] = GENERATE(table<Words, std::string>({
      {{"--transitionToAuth"}, "MongoDB's option --transitionToAuth is not supported"},
      {{"--bind_ip_all"}, "refusing to listen on 0.0.0.0"},
      {{"--bind_ip", "localhost,127.example"}, "refusing to listen on 127.example"},
      {{"--auth", "--replSet", "rs"}, "--auth needs --keyFile"},
      {{"--noauth", "--keyFile", "key"}, "--noauth excludes"},
      {{"--clusterAuthMode", "x509"}, "needs --tlsMode"},
      {{"--clusterAuthMode", "sendKeyFile"}, "needs --keyFile"},
      {{"--tlsFIPSMode"}, "--tlsFIPSMode is not supported"},
      {{"--tlsMode=on"}, "expected disabled, allowTLS"},
      {{"--tlsMode=requireTLS"}, "needs --tlsCertificateKeyFile"},
      {{"--tlsMode=allowTLS", "--tlsCertificateKeyFile=a"}, "needs either --tlsCAFile"},
      {{"--tlsCAFile=a"}, "net.tls.CAFile needs a --tlsMode"},
      {{"--tlsDisabledProtocols=TLS1_2,TLS1_3"}, "leaves none"},
      {{"--filePermissions=0999"}, "expected a mode"},
      {{"--bind_ip=/tmp/a.sock"}, "needs an address"},
      {{"--por", "1"}, "unknown option '--por'"},
      {{"-x"}, "unknown option '-x'"},
      {{"stray"}, "unexpected argument 'stray'"},
      {{"--port"}, "--port"},
      {{"--port", "65536"}, "bad value '65536' for --port"},
      {{"--port", "12x"}, "bad value '12x' for --port"},
      {{"--port", "1", "--port", "2"}, "--port is given twice"},
      {{"--cacheSizeGB", "nan"}, "bad value 'nan'"},
      {{"--cacheSizeGB", "1", "--wiredTigerCacheSizeGB", "1"}, "given twice"},
      {{"--dbpath", ""}, "--dbpath"},
      {{"--bind_ip", "a,,b"}, "empty item"},
      {{"--bind_ip", "a", "--bind_ip_all"}, "exclude each other"},
      {{"--networkMessageCompressors", "lz4"}, "bad value 'lz4'"},
      {{"--setParameter", "x"}, "name=value"},
      {{"--fork"}, "--fork needs --logpath"},
      {{"--configsvr"}, "--configsvr is an option of ostraca-configsvr"},
      {{"--configdb", "c/a"}, "--configdb is an option of ostraca-router"},
      {{"-f", "no-such-file.yaml"}, "no such file"},
  }));
  CHECK_THAT(failure_of([&] { parse(words); }),
             StartsWith("InvalidOptions") && ContainsSubstring(message));
}

TEST_CASE("the router and the config server must be told their set") {
  CHECK_THROWS_WITH(parse({}, Program::kRouter), ContainsSubstring("--configdb"));
  CHECK_THROWS_WITH(parse({"--configdb", "a:1"}, Program::kRouter), ContainsSubstring("NAME/"));
  CHECK_THROWS_WITH(parse({}, Program::kConfigServer), ContainsSubstring("--replSet"));
}

TEST_CASE("help lists only the program's own flags") {
  CHECK_THAT(parse({"--help"}, Program::kRouter).notice,
             ContainsSubstring("--configdb") && !ContainsSubstring("--dbpath"));
  CHECK_THAT(parse({"--version"}).notice, StartsWith("db version v8.2.0\nostraca-shard "));
}

TEST_CASE("a configuration file is read, and flags override it") {
  const Options options = parse_file(
      "\xEF\xBB\xBFnet:\r\n"
      "  port: 1\r\n"
      "  bindIp: [a, b]\r\n"
      "  unixDomainSocket: {enabled: false}\r\n"
      "storage.dbPath: /some where  # A comment.\r\n"
      "replication:\r\n"
      "security: {keyFile: key}\r\n"
      "sharding: {clusterRole: shardsvr}\r\n"
      "processManagement: {fork: false}\r\n"
      "setParameter: {x: 1, y: 2}\r\n",
      {"--port", "2", "--setParameter", "x=3"});
  CHECK(options.port == 2);
  CHECK(options.bind_hosts == Strings{"a", "b"});
  CHECK(options.db_path == "/some where");
  CHECK(options.shard_server);
  CHECK(options.access_control);
  CHECK_FALSE(options.fork);
  CHECK(options.parameters == std::vector<ParameterSetting>{{"y", "2"}, {"x", "3"}});
  CHECK(to_json(options.parsed["net"].as_document()) ==
        to_json(
            parse_json(R"({"bindIp": "a,b", "port": 2, "unixDomainSocket": {"enabled": false}})")));
  CHECK(parse_file("# Nothing.\n").port == 27017);
  CHECK(parse_file("setParameter:\nsystemLog: {logAppend: True}").log_append);
  CHECK(parse_file("net: {bindIp: 'localhost,127.0.0.1'}").bind_hosts == Strings{"127.0.0.1"});
}

TEST_CASE("a bad configuration file is refused with the reason") {
  const auto [yaml, message] = GENERATE(table<std::string, std::string>({
      {"security: {authorization: on}", "'security.authorization: on' is not supported"},
      {"net: {ssl: {mode: requireSSL}}", "'net.ssl.mode' is unknown or not supported"},
      {"net: {prot: 1}", "'net.prot' is unknown"},
      {"\xEF\xBB\xBFnett:\r\n", "'nett' is unknown"},
      {"net: {prot: {}}", "'net.prot' is unknown"},
      {"net: {port: many}", "bad value 'many' for net.port"},
      {"net: {port: [1]}", "takes one value"},
      {"net: {port: 1}\nnet.port: 2", "given twice"},
      {"net: {bindIpAll: perhaps}", "expected true or false"},
      {"systemLog: {destination: file}", "needs systemLog.path"},
      {"storage: {dbpath: d}", "must be written 'storage.dbPath'"},
      {"storage:\n  dbPath:\n", "storage.dbPath needs a value"},
      {"net: {port: 1}\n---\nsecurity: {authorization: on}", "not supported"},
      {"port=1", "expected YAML"},
      {"net: {port: 1", "line"},
      {"a: &a {b: *a}", "nested too deeply"},
      {R"(storage: {dbPath: "a\0b"})", "expected plain text"},
  }));
  CHECK_THAT(failure_of([&] { parse_file(yaml); }),
             StartsWith("InvalidOptions") && ContainsSubstring(message));
}

TEST_CASE("a data folder is created, and has one holder at a time") {
  const test::TemporaryFolder parent;
  const std::string path = parent.path() + "/new/data/";
  const auto open = [&] { const DataFolder other(path); };
  {
    const DataFolder folder(path);
    CHECK(path_exists(folder.subfolder("log")));
    CHECK_THAT(failure_of(open), StartsWith("DBPathInUse"));
  }
  CHECK(failure_of(open).empty());
}

TEST_CASE("a data folder of another kind is refused") {
  const test::TemporaryFolder folder;
  const auto open = [&] { const DataFolder opened(folder.path()); };
  SECTION("MongoDB's, which is left untouched") {
    write_file(folder.path() + "/WiredTiger", "");
    CHECK_THAT(failure_of(open), StartsWith("UnsupportedFormat") && ContainsSubstring("mongodump"));
    CHECK_FALSE(path_exists(folder.path() + "/ostraca.lock"));
  }
  SECTION("another format version") {
    write_file(folder.path() + "/ostraca.format", "999\n");
    CHECK_THAT(failure_of(open), StartsWith("UnsupportedFormat") && ContainsSubstring("999"));
  }
  SECTION("a file") {
    write_file(folder.path() + "/file", "");
    CHECK_THAT(failure_of([&] { const DataFolder opened(folder.path() + "/file"); }),
               ContainsSubstring("Not a directory"));
  }
}

}  // namespace
}  // namespace ostraca
