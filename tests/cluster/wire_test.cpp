#include <catch2/generators/catch_generators.hpp>

#include "proto/fields.h"
#include "proto/limits.h"
#include "tests/cluster/fixtures.h"
#include "tests/cluster/raw_connection.h"

namespace ostraca::test {
namespace {

using namespace std::string_literals;
using wire::OpCode;

// Each case runs on a lone member and then on a router. Catch2 allows that only in a case's body,
// so the case passes its GENERATE here.
struct Endpoint {
  explicit Endpoint(bool router)
      : server(router ? shared_cluster().router() : shared_single().server()) {
    UNSCOPED_INFO((router ? "on a router" : "on a lone member"));
  }

  Document run(DocumentView command) const { return connection.run(database, command); }
  std::int64_t count() const {
    const Document reply = run(Document{{"count", kCollection}});
    return Fields(reply, "count").integer("n");
  }

  // An insert whose documents, which need not be valid, travel in a section of their own.
  std::string insert_message(std::string_view documents, std::uint32_t flags = 0) const {
    const Document body{{"insert", kCollection}, {"$db", database}};
    return op_msg(body_section(body.bytes()) + sequence_section("documents", documents), flags);
  }

  // Whether the bytes get an error or a closed connection, on a connection of their own.
  bool refuses(std::string_view bytes) const {
    const RawConnection other(server);
    other.send(bytes);
    const std::optional<RawReply> reply = other.try_receive();
    return !reply || reply_code(reply->body) != ErrorCode::kOk;
  }

  Server& server;
  std::string database = new_database();
  RawConnection connection{server};
};

std::string bson(DocumentView document) { return std::string(document.bytes()); }

// Gives raw elements a document's size and terminator.
std::string enclose(const std::string& elements) {
  return bytes_of(static_cast<std::int32_t>(elements.size() + 5)) + elements + '\0';
}

std::string nested(int levels) {
  constexpr std::int32_t kEmptyBytes = 5;
  constexpr std::int32_t kLevelBytes = 8;
  std::string bytes;
  for (int level = levels - 1; level > 0; --level) {
    bytes += bytes_of(kEmptyBytes + level * kLevelBytes) + "\3a\0"s;
  }
  return bytes + bytes_of(kEmptyBytes) + std::string(levels, '\0');
}

Document document_of_size(int id, std::size_t size) {
  const std::size_t overhead = Document{{"_id", id}, {"padding", ""}}.byte_size();
  return Document{{"_id", id}, {"padding", std::string(size - overhead, 'x')}};
}

std::uint32_t crc32c(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<std::uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82F63B78U);
  }
  return ~crc;
}

std::string with_checksum(const std::string& sections) {
  std::string message = op_msg(sections + "....", wire::kChecksumPresent);
  message.resize(message.size() - 4);
  return message + bytes_of(crc32c(message));
}

std::string op_query(const std::string& name, DocumentView query) {
  return frame(OpCode::kQuery,
               bytes_of(0) + name + '\0' + bytes_of(0) + bytes_of(-1) + bson(query));
}

std::string op_compressed(std::int32_t claimed_size, char compressor, const std::string& payload) {
  return frame(OpCode::kCompressed,
               bytes_of(OpCode::kMessage) + bytes_of(claimed_size) + compressor + payload);
}

std::string ping_section() { return body_section(Document{{"ping", 1}, {"$db", "admin"}}.bytes()); }

TEST_CASE("the handshake may be an OP_QUERY, and nothing else may", "[wire]") {
  const Endpoint at(GENERATE(false, true));
  at.connection.send(op_query("admin.$cmd", Document{{"isMaster", 1}, {"helloOk", true}}));
  const RawReply reply = at.connection.receive();
  CHECK(reply.header.op_code == OpCode::kReply);
  CHECK(reply.header.response_to == kRequestId);
  CHECK(reply.body["ismaster"].truthy());
  CHECK(reply.body["helloOk"].truthy());
  CHECK(reply.body["maxBsonObjectSize"].identical(16'777'216));
  CHECK(reply.body["maxMessageSizeBytes"].identical(48'000'000));
  CHECK(at.refuses(op_query(at.database + ".$cmd", Document{{"find", kCollection}})));
  CHECK(at.refuses(op_query(at.database + ".c", Document{})));
}

TEST_CASE("documents may come in either kind of section, in either order", "[wire]") {
  const Endpoint at(GENERATE(false, true));
  const Document in_body{{"insert", kCollection}, {"documents", Array{Document{{"_id", 1}}}}};
  CHECK(at.run(in_body)["n"].identical(1));
  at.connection.send(at.insert_message(bson(Document{{"_id", 2}}) + bson(Document{{"_id", 3}})));
  CHECK(at.connection.receive().body["n"].identical(2));

  const std::string sequence = sequence_section("documents", bson(Document{{"_id", 4}}));
  const Document database{{"$db", at.database}};
  const Document bare{{"insert", kCollection}};
  at.connection.send(op_msg(sequence + body_section(with_fields(bare, database).bytes())));
  CHECK(at.connection.receive().body["n"].identical(1));
  CHECK(at.refuses(op_msg(body_section(with_fields(in_body, database).bytes()) +
                          sequence_section("documents", bson(Document{{"_id", 5}})))));
  CHECK(at.count() == 4);
}

TEST_CASE("a checksum is verified", "[wire]") {
  const Endpoint at(GENERATE(false, true));
  std::string message = with_checksum(ping_section());
  at.connection.send(message);
  CHECK(at.connection.receive().body["ok"].truthy());
  message.back() ^= 1;
  CHECK(at.refuses(message));
}

TEST_CASE("messages may be split, run together, or ask for no reply", "[wire]") {
  const Endpoint at(GENERATE(false, true));
  for (const char& byte : op_msg(ping_section())) at.connection.send({&byte, 1});
  CHECK(at.connection.receive().body["ok"].truthy());

  // The second is a duplicate, and even that gets no reply.
  std::string burst;
  for (const int id : {1, 1, 2}) {
    burst += at.insert_message(bson(Document{{"_id", id}}), wire::kMoreToCome);
  }
  at.connection.send(burst + command_message(at.database, Document{{"find", kCollection}}));
  CHECK(batch_of(at.connection.receive().body).count() == 2);
}

TEST_CASE("an exhaust cursor streams its batches", "[wire]") {
  const Endpoint at(GENERATE(false, true));
  Client client = at.server.client();
  Collection collection = client.collection(at.database, kCollection);
  insert_range(collection, 0, 25);
  const Document first = at.run(Document{{"find", kCollection}, {"batchSize", 5}});
  const Value cursor = Fields(first, "find").document("cursor")["id"];
  const Document get_more{{"getMore", cursor}, {"collection", kCollection}, {"batchSize", 6}};
  at.connection.send(command_message(at.database, get_more, wire::kExhaustAllowed));

  std::vector<std::size_t> sizes;
  std::int32_t previous_id = kRequestId;
  for (bool more = true; more;) {
    const RawReply reply = at.connection.receive();
    CHECK(reply.header.response_to == std::exchange(previous_id, reply.header.request_id));
    sizes.push_back(batch_of(reply.body).count());
    more = (reply.flags & wire::kMoreToCome) != 0;
  }
  CHECK(sizes == std::vector<std::size_t>{6, 6, 6, 2});
  CHECK(at.count() == 25);
}

Document awaitable_hello(const RawConnection& connection, int wait_ms) {
  const Document now = connection.run("admin", Document{{"hello", 1}});
  return Document{{"hello", 1},
                  {"topologyVersion", Fields(now, "hello").document("topologyVersion")},
                  {"maxAwaitTimeMS", wait_ms}};
}

TEST_CASE("a streaming hello repeats at its interval", "[wire]") {
  const Endpoint at(GENERATE(false, true));
  const Document hello = awaitable_hello(at.connection, 50);
  const Clock::time_point began = Clock::now();
  at.connection.send(command_message("admin", hello, wire::kExhaustAllowed));
  for (int i = 0; i < 3; ++i) {
    const RawReply reply = at.connection.receive();
    CHECK(reply.body["isWritablePrimary"].truthy());
    CHECK((reply.flags & wire::kMoreToCome) != 0);
  }
  CHECK(Seconds(Clock::now() - began).count() > 0.14);
}

TEST_CASE("a streaming hello reports a new primary at once", "[wire]") {
  ReplicaSet& set = shared_set();
  Server& old_primary = set.primary();
  const RawConnection watcher(set.secondary());
  // Longer than the connection's patience, so only a change can end the wait.
  const Document hello = awaitable_hello(watcher, 600'000);
  watcher.send(command_message("admin", hello, wire::kExhaustAllowed));
  old_primary.stop();
  Document state = watcher.receive().body;
  while (!state.has("primary") || state["primary"].identical(old_primary.address())) {
    state = watcher.receive().body;
  }
  CHECK(state["primary"].identical(set.primary().address()));
}

TEST_CASE("each compressor is negotiated and used both ways", "[wire]") {
  const Endpoint at(GENERATE(false, true));
  for (const char* name : {"snappy", "zlib", "zstd"}) {
    CAPTURE(name);
    const RawConnection connection(at.server);
    const Document offer{{"hello", 1}, {"compression", Array{"unheardOf", name}}};
    CHECK(connection.run("admin", offer)["compression"].identical(Array{name}));
    const wire::Compressor compressor = wire::find_compressor(name).value();
    connection.send(wire::compress_message(op_msg(ping_section()), compressor).view());
    const RawReply reply = connection.receive();
    CHECK(reply.body["ok"].truthy());
    CHECK(reply.compressor == compressor);

    // The driver's compression shares no code with the server's.
    Client client(with_option(at.server.uri(), "compressors="s + name));
    Collection collection = client.collection(at.database, name);
    const Document large = document_of_size(1, 300'000);
    collection.insert_one(large);
    CHECK(Value(collection.find_one().value()).identical(large));
  }
}

TEST_CASE("a malformed message is refused, and the server carries on", "[wire]") {
  const Endpoint at(GENERATE(false, true));
  const std::string ping = ping_section();
  const auto claiming = [](std::uint32_t size) { return bytes_of(wire::Header{.size = size}); };
  const std::pair<const char*, std::string> messages[] = {
      {"no size", claiming(0)},
      {"smaller than a header", claiming(15)},
      {"a negative size", claiming(~0U)},
      {"over 48 MB, with nothing to follow", claiming(kMaxMessageBytes + 1)},
      {"only a header", claiming(16)},
      {"an unknown op code", frame(OpCode{9999}, bytes_of(0) + ping)},
      {"an unknown required flag", op_msg(ping, 1U << 5)},
      {"no body", op_msg("")},
      {"two bodies", op_msg(ping + ping)},
      {"an unknown kind of section", op_msg(ping + "\7"s + bson(Document{}))},
      {"a body cut short", op_msg(ping.substr(0, ping.size() - 3))},
      {"a sequence past the end", op_msg(ping + "\1"s + bytes_of(1000) + "d\0"s)},
      {"a sequence of negative size", op_msg(ping + "\1"s + bytes_of(-1) + "d\0"s)},
      {"no room for the checksum", op_msg("", wire::kChecksumPresent)},
      {"an empty command", op_msg(body_section(Document{}.bytes()))},
      {"no $db", op_msg(body_section(Document{{"ping", 1}}.bytes()))},
      {"an OP_QUERY cut short", frame(OpCode::kQuery, bytes_of(0) + "admin.$cmd")},
      {"an unknown compressor", op_compressed(30, 9, ping)},
      {"snappy that is not", op_compressed(30, 1, ping)},
      {"zlib that is not", op_compressed(30, 2, ping)},
      {"zstd that is not", op_compressed(30, 3, ping)},
      {"inflating past 48 MB", op_compressed(INT32_MAX, 3, ping)},
      {"inflating to a negative size", op_compressed(-1, 1, ping)},
  };
  for (const auto& [what, message] : messages) {
    CAPTURE(what);
    CHECK(at.refuses(message));
  }

  // Neither half a message nor a hang-up after it holds up anyone else.
  const RawConnection stalled(at.server);
  stalled.send(claiming(kMaxMessageBytes) + "half");
  RawConnection(at.server).send(op_msg(ping).substr(0, 20));
  CHECK(at.count() == 0);
}

TEST_CASE("a malformed document is refused, and nothing is stored", "[wire]") {
  const Endpoint at(GENERATE(false, true));
  const auto text = [](std::int32_t size, const std::string& bytes) {
    return enclose("\2s\0"s + bytes_of(size) + bytes);
  };
  const std::pair<const char*, std::string> documents[] = {
      {"a size under five", bytes_of(4)},
      {"a size past the end", bytes_of(100) + "\0"s},
      {"no terminator", bytes_of(5) + "\1"},
      {"an unknown type", enclose("\x42x\0"s)},
      {"a name without an end", bytes_of(8) + "\x10xyz"},
      {"a number cut short", enclose("\x12n\0\1\2"s)},
      {"a string past the end", text(100, "a\0"s)},
      {"a string of negative size", text(-1, "a\0"s)},
      {"a string without its NUL", text(2, "ab")},
      {"a binary past the end", enclose("\5b\0"s + bytes_of(100) + "\0"s)},
      {"a document that outgrows its parent", enclose("\3d\0"s + bytes_of(50) + "\0"s)},
      {"a boolean of 2", enclose("\10b\0\2"s)},
      {"UTF-8: a stray byte", text(2, "\xFF\0"s)},
      {"UTF-8: a character cut short", text(3, "\xE6\x9D\0"s)},
      {"UTF-8: an overlong form", text(3, "\xC0\xAF\0"s)},
      {"UTF-8: a surrogate", text(4, "\xED\xA0\x80\0"s)},
      {"UTF-8: in a name", enclose("\x0A\xFF\0"s)},
      {"too deep to store", nested(kMaxStoredNesting + 2)},
      {"too deep for any stack", nested(200'000)},
  };
  for (const auto& [what, document] : documents) {
    CAPTURE(what);
    CHECK(at.refuses(at.insert_message(document)));
  }
  CHECK(at.count() == 0);
  CHECK_FALSE(at.refuses(at.insert_message(nested(kMaxStoredNesting))));
  CHECK(batch_of(at.run(Document{{"find", kCollection}})).count() == 1);
}

TEST_CASE("documents hold 16 MB, and messages 48 MB", "[wire]") {
  const Endpoint at(GENERATE(false, true));
  const Document largest = document_of_size(1, kMaxDocumentBytes);
  const std::string two = bson(largest) + bson(document_of_size(2, kMaxDocumentBytes));
  const std::size_t room = kMaxMessageBytes - at.insert_message(two).size();
  at.connection.send(at.insert_message(two + bson(document_of_size(3, room))));
  const Document reply = at.connection.receive().body;
  CHECK(to_json(Document{{"n", reply["n"]}, {"errmsg", reply["errmsg"]}}) ==
        to_json(Document{{"n", 3}}));

  CHECK(at.refuses(at.insert_message(document_of_size(4, kMaxDocumentBytes + 1).bytes())));
  const Document grow = parse_json(
      R"({"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$set": {"more": true}}}]})");
  CHECK(reply_code(at.run(grow)) != ErrorCode::kOk);

  Client client = at.server.client();
  const Document sorted{{"sort", Document{{"_id", 1}}}};
  const std::vector<Document> rows = client.collection(at.database, kCollection).find({}, sorted);
  REQUIRE(rows.size() == 3);
  CHECK(Value(rows.front()).identical(largest));
  client.run(at.database, Document{{"dropDatabase", 1}});
}

}  // namespace
}  // namespace ostraca::test
