#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <boost/algorithm/string/replace.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <memory>

#include "proto/fields.h"
#include "tests/cluster/load.h"
#include "tests/cluster/raw_connection.h"
#include "tests/support/certificates.h"

namespace ostraca::test {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr ErrorCode kInvalidConfiguration{140};

std::string tls_options(const Authority& trusted, const Certificate& shown = {}) {
  std::string options = "tls=true&tlsCAFile=" + trusted.path();
  if (!shown.path.empty()) options += "&tlsCertificateKeyFile=" + shown.path;
  return options;
}

bool serves(const Server& server, const std::string& options) {
  return thrown_code([&] {
           Client::direct(server.address(), options).admin(Document{{"ping", 1}});
         }) == ErrorCode::kOk;
}

void await_log(Server& server, const std::string& text) {
  poll_until(text, [&] { return server.process().log().find(text) != std::string::npos; });
}

std::string subject_of(const Server& server) {
  const Document status = server.client().admin(Document{{"serverStatus", 1}});
  return std::string(status["security"].as_document()["SSLServerSubjectName"].as_string());
}

struct Tls {
  Flags flags(const Flags& more = {}, const std::string& mode = "requireTLS") const {
    Flags all{"--tlsMode", mode, "--tlsCertificateKeyFile", own.path, "--tlsCAFile", root.path()};
    all.insert(all.end(), more.begin(), more.end());
    return all;
  }

  Programs programs(const Flags& more = {}, const std::string& mode = "requireTLS") const {
    Programs made = Programs::ostraca();
    made.flags_of_next = [all = flags(more, mode)] { return all; };
    made.client_options = tls_options(root, client);
    return made;
  }

  // What a server prints as it refuses to start.
  std::string refusal(const Flags& more = {}) const {
    const TemporaryFolder folder;
    const Ports port;
    Flags command = flags(more);
    command.insert(command.begin(), {program_path("ostraca-shard"), "--dbpath", folder.path(),
                                     "--port", std::to_string(port.first())});
    const Finished finished = run_program(command);
    CHECK(finished.status == 1);
    return finished.output;
  }

  Authority root{"root"};
  Authority stranger{"stranger"};
  Certificate own = root.issue();
  Certificate client = root.issue({.subject = "O=Ostraca,OU=clients,CN=client", .hosts = ""});
};

TEST_CASE_METHOD(Tls, "requireTLS serves only clients with a trusted certificate", "[tls]") {
  Single single(programs());
  Server& server = single.server();
  CHECK(serves(server, tls_options(root, client)));
  CHECK_FALSE(serves(server, ""));
  await_log(server, "does not use TLS");
  CHECK_FALSE(serves(server, tls_options(root)));
  CHECK_FALSE(serves(server, tls_options(root, stranger.issue())));
  CHECK_FALSE(serves(server, tls_options(root, root.issue({.days = -1}))));
  await_log(server, "certificate has expired");
  CHECK_FALSE(serves(server, tls_options(root, root.issue({.purposes = "serverAuth"}))));
  CHECK_FALSE(serves(server, tls_options(stranger, client)));
  CHECK(subject_of(server) == "CN=server,OU=servers,O=Ostraca");

  // Many records each way, and more than a socket's buffer takes at once.
  Client writer = server.client();
  Collection collection = writer.collection("tls", kCollection);
  const Document large{{"_id", 1}, {"text", std::string(std::size_t{15} << 20, 'x')}};
  collection.insert_one(large);
  CHECK(collection.find_one()->bytes() == large.bytes());
}

TEST_CASE_METHOD(Tls, "a handshake that stalls is cut off", "[tls]") {
  Single single(programs());
  single.server().client().admin(Document{{"setParameter", 1}, {"loginTimeoutMillis", 100}});
  const std::string_view opening("\x16\x03\x01\x02\x00\x01\x00\x01\xFC\x03\x03", 11);
  const Clock::time_point began = Clock::now();
  for (const std::size_t sent : {0, 2, 11}) {
    const RawConnection stalled(single.server());
    stalled.send(opening.substr(0, sent));
    CHECK_FALSE(stalled.try_receive());
  }
  CHECK(Seconds(Clock::now() - began).count() < 5);
}

TEST_CASE_METHOD(Tls, "a client that asks to renegotiate is refused at once", "[tls]") {
  Single single(programs({"--tlsAllowConnectionsWithoutCertificates"}));
  const std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  SSL_CTX_set_max_proto_version(context.get(), TLS1_2_VERSION);
  const std::shared_ptr<SSL> ssl(SSL_new(context.get()), SSL_free);
  BIO* connection = BIO_new_connect(single.server().address().c_str());
  SSL_set_bio(ssl.get(), connection, connection);
  REQUIRE(SSL_connect(ssl.get()) == 1);
  const timeval patience{.tv_sec = kPatience.count(), .tv_usec = 0};
  ::setsockopt(SSL_get_fd(ssl.get()), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);

  ERR_clear_error();
  SSL_renegotiate(ssl.get());
  CHECK(SSL_do_handshake(ssl.get()) != 1);
  CHECK(ERR_GET_REASON(ERR_peek_error()) == SSL_R_NO_RENEGOTIATION);
  ERR_clear_error();
  await_log(single.server(), "asked to renegotiate");
}

TEST_CASE_METHOD(Tls, "flags let clients come without a valid certificate", "[tls]") {
  const bool may_lack = GENERATE(true, false);
  Single single(programs(
      {may_lack ? "--tlsAllowConnectionsWithoutCertificates" : "--tlsAllowInvalidCertificates"}));
  CHECK(serves(single.server(), tls_options(root)) == may_lack);
  CHECK(serves(single.server(), tls_options(root, stranger.issue())) == !may_lack);
}

TEST_CASE_METHOD(Tls, "a server without TLS hangs up on a handshake", "[tls]") {
  Server& server = shared_single().server();
  CHECK_FALSE(serves(server, tls_options(root, client)));
  await_log(server, "--tlsMode is disabled");
  server.client().admin(Document{{"rotateCertificates", 1}});
}

TEST_CASE_METHOD(Tls, "allowTLS tells the two kinds of client apart", "[tls]") {
  Single single(programs({}, "allowTLS"));
  CHECK(serves(single.server(), ""));
  // This size begins with the bytes that a handshake does.
  constexpr std::size_t kLookalikeBytes = 0x010316;
  const auto ping = [](std::size_t padding) {
    return command_message("admin", Document{{"ping", 1}, {"comment", std::string(padding, 'x')}});
  };
  const RawConnection plain(single.server());
  plain.send(ping(kLookalikeBytes - ping(0).size()));
  CHECK(plain.receive().body["ok"].truthy());

  const RawConnection broken(single.server());
  broken.send(std::string("\x16\x03\x01\x00\x08\x01\x00\x00\x04\x03\x03\xFF\xFF", 13));
  await_log(single.server(), "handshake with a caller failed");
  CHECK(serves(single.server(), tls_options(root, client)));
}

TEST_CASE_METHOD(Tls, "chains, revocation lists and a separate authority for callers", "[tls]") {
  Authority kept("kept", &stranger);
  Authority withdrawn("withdrawn", &stranger);
  Authority middle("middle", &root);
  own = middle.issue();
  const Certificate good = kept.issue();
  const Certificate lost = kept.issue();
  const std::string lists = root.revoke({});
  write_file(lists, read_file(kept.revoke({&lost, 1})) + read_file(withdrawn.revoke({})) +
                        read_file(stranger.revoke({&withdrawn.certificate(), 1})));
  client = good;
  Single single(programs({"--tlsClusterCAFile", stranger.path(), "--tlsCRLFile", lists}));
  CHECK(serves(single.server(), tls_options(root, good)));
  CHECK_FALSE(serves(single.server(), tls_options(root, lost)));
  await_log(single.server(), "certificate revoked");
  CHECK_FALSE(serves(single.server(), tls_options(root, withdrawn.issue())));
  CHECK_FALSE(serves(single.server(), tls_options(root, root.issue())));
}

TEST_CASE_METHOD(Tls, "a key's password opens it and is shown nowhere", "[tls]") {
  const std::string password = "open sesame";
  own = root.issue({.password = password});
  CHECK_THAT(refusal(), ContainsSubstring("no password is given"));
  CHECK_THAT(refusal({"--tlsCertificateKeyFilePassword=barley"}), ContainsSubstring("is wrong"));
  // As an editor on Windows saves it.
  write_file(own.path, "\xEF\xBB\xBF" + boost::replace_all_copy(read_file(own.path), "\n", "\r\n"));
  Single single(programs({"--tlsCertificateKeyFilePassword", password, "--tlsClusterFile", own.path,
                          "--tlsClusterPassword=" + password}));
  Process& process = single.server().process();
  const std::string options = to_json(single.client().admin(Document{{"getCmdLineOpts", 1}}));
  CHECK_THAT(options, ContainsSubstring("--tlsClusterPassword=<password>"));
  CHECK_THAT(options + process.log() + read_file(fmt::format("/proc/{}/cmdline", process.pid())),
             !ContainsSubstring("sesame"));
}

TEST_CASE_METHOD(Tls, "a server with bad files says which and does not start", "[tls]") {
  CHECK_THAT(refusal({"--tlsCRLFile", root.path()}), ContainsSubstring("has no revocation list"));
  CHECK_THAT(refusal({"--tlsClusterFile", root.path()}), ContainsSubstring("has no private key"));
  CHECK_THAT(refusal({"--tlsClusterCAFile", own.path + "x"}), ContainsSubstring("no file"));
  own = root.issue({.days = -1});
  CHECK_THAT(refusal(), ContainsSubstring(own.path + " has expired"));
}

TEST_CASE_METHOD(Tls, "rotateCertificates takes good files and refuses bad ones", "[tls]") {
  Single single(programs());
  Server& server = single.server();
  Client old = server.client();
  const Document rotate{{"rotateCertificates", 1}, {"message", "for the new year"}};
  const std::string next = read_file(root.issue({.subject = "CN=nächster"}).path);
  const std::string wrong_key = read_file(root.path()) + next;
  for (const std::string& bad : {std::string(), next.substr(0, next.size() / 3), wrong_key,
                                 read_file(root.issue({.days = -1}).path)}) {
    write_file(own.path, bad);
    CHECK(thrown_code([&] { old.admin(rotate); }) == kInvalidConfiguration);
    CHECK(subject_of(server) == "CN=server,OU=servers,O=Ostraca");
  }
  write_file(own.path, next);
  old.admin(rotate);
  CHECK(subject_of(server) == "CN=nächster");

  // Only a connection that is made afterwards meets the new authority.
  write_file(own.path, read_file(stranger.issue().path));
  old.admin(rotate);
  CHECK(serves(server, tls_options(stranger, client)));
  CHECK_FALSE(serves(server, tls_options(root, client)));
  old.admin(Document{{"ping", 1}});
}

// The code with which replSetInitiate ends, where each member has its own further flags.
ErrorCode initiate_pair(const Tls& tls, const Flags& first, const Flags& second) {
  Programs programs = tls.programs();
  programs.client_options += "&tlsAllowInvalidHostnames=true";
  programs.flags_of_next = [&, is_first = true]() mutable {
    return tls.flags(std::exchange(is_first, false) ? first : second);
  };
  ReplicaSet set({.members = 2, .initiate = false}, programs);
  return thrown_code([&] { set.initiate(set.default_config()); });
}

TEST_CASE_METHOD(Tls, "members check each other's names, certificates and versions", "[tls]") {
  const auto joins = [this](const Flags& first, const Flags& second) {
    return initiate_pair(*this, first, second) == ErrorCode::kOk;
  };
  const Flags old_only{"--tlsDisabledProtocols", "TLS1_3"};
  CHECK(joins(old_only, {}));
  CHECK_FALSE(joins(old_only, {"--tlsDisabledProtocols", "TLS1_0,TLS1_2"}));

  own = root.issue({.purposes = "serverAuth"});
  CHECK_FALSE(joins({}, {}));
  const Flags cluster_file{"--tlsClusterFile", client.path};
  CHECK(joins(cluster_file, cluster_file));
  const Flags withholding{"--setParameter", "tlsWithholdClientCertificate=true",
                          "--tlsAllowConnectionsWithoutCertificates"};
  CHECK(joins(withholding, withholding));

  own = root.issue({.hosts = "DNS:elsewhere.invalid,DNS:*.0.0.1"});
  CHECK_FALSE(joins({}, {}));
  CHECK(joins({"--tlsAllowInvalidHostnames"}, {"--tlsAllowInvalidHostnames"}));
}

TEST_CASE_METHOD(Tls, "a running set goes from allowTLS to requireTLS", "[tls]") {
  ReplicaSet set({}, programs({}, "allowTLS"));
  WriteLoad load(set.uri(), new_database(), Failures::kForbidden);
  const auto set_mode = [](const Server* server, std::string_view mode) {
    return thrown_code(
        [&] { server->client().admin(Document{{"setParameter", 1}, {"tlsMode", mode}}); });
  };
  CHECK(set_mode(&set.member(0), "requireTLS") == ErrorCode::kBadValue);
  for (const std::string_view mode : {"preferTLS", "requireTLS"}) {
    CHECK(serves(set.member(0), ""));
    for (const Server* server : set.servers()) CHECK(set_mode(server, mode) == ErrorCode::kOk);
    load.await_progress();
  }
  CHECK_FALSE(serves(set.member(0), ""));
  CHECK(set_mode(&set.member(0), "preferTLS") == ErrorCode::kBadValue);
  load.finish_and_check();
}

TEST_CASE_METHOD(Tls, "a cluster under requireTLS moves chunks, fails over and copies", "[tls]") {
  Programs small_log = programs();
  small_log.shard.insert(small_log.shard.end(), {"--oplogSize", "1"});
  Cluster cluster({.members = 3}, small_log);
  Client router = cluster.client();
  const std::string database = new_database();
  shard_at_zero(router, database);
  WriteLoad load(cluster.uri(), database, Failures::kAllowed);
  move_upper_chunk(router, database, "shard0");

  Server& former = cluster.shard(0).primary();
  former.kill();
  Collection ballast = router.collection(database, "ballast");
  router.admin(Document{{"movePrimary", database}, {"to", "shard0"}});
  insert_range(ballast, 0, 100, Document{{"text", std::string(std::size_t{100} << 10, 'x')}});
  load.await_progress();
  former.start();
  await_log(former, "installed a copy");
  move_upper_chunk(router, database, "shard1");
  load.finish_and_check();
}

}  // namespace
}  // namespace ostraca::test
