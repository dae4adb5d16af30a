#include "proto/wire.h"

#include <catch2/catch_test_macros.hpp>

#include "proto/hex.h"
#include "tests/unit/error_of.h"
#include "tests/unit/random_bson.h"

namespace ostraca::test {
namespace {

using wire::Compressor;

constexpr Compressor kCompressors[] = {Compressor::kNone, Compressor::kSnappy, Compressor::kZlib,
                                       Compressor::kZstd};

Buffer insert_message(std::uint32_t flags, std::string_view sequence_name = "documents") {
  const Document first{{"_id", 1}};
  const Document second{{"text", std::string(500, 'x')}};
  const wire::Sequence sequences[] = {{sequence_name, {first, second}}};
  Buffer bytes;
  wire::append_message(bytes, 7, 8,
                       {Document{{"insert", "c"}}, Document{{"$db", "d"}}, sequences, flags});
  return bytes;
}

void check_insert_message(const wire::Message& message) {
  CHECK(message.header.request_id == 7);
  CHECK(message.header.response_to == 8);
  CHECK(message.header.op_code == wire::OpCode::kMessage);
  CHECK(message.body.bytes() == Document{{"insert", "c"}, {"$db", "d"}}.bytes());
  REQUIRE(message.sequences.size() == 1);
  CHECK(message.sequences[0].name == "documents");
  REQUIRE(message.sequences[0].documents.size() == 2);
  CHECK(message.sequences[0].documents[1]["text"].as_string().size() == 500);
}

ErrorCode parse_error(const Buffer& bytes) {
  wire::Message message;
  return error_of([&] { wire::parse(bytes.view(), message); });
}

TEST_CASE("a message survives the wire, with any checksum and compressor") {
  wire::Message message;
  for (const std::uint32_t flags : {0U, wire::kChecksumPresent | wire::kExhaustAllowed}) {
    const Buffer plain = insert_message(flags);
    wire::parse(plain.view(), message);
    check_insert_message(message);
    CHECK(message.flags == flags);
    CHECK_FALSE(message.compressor);
    for (const Compressor compressor : kCompressors) {
      wire::parse(wire::compress_message(plain.view(), compressor).view(), message);
      check_insert_message(message);
      CHECK(message.compressor == compressor);
    }
  }
  CHECK(wire::find_compressor("zstd") == Compressor::kZstd);
  CHECK_FALSE(wire::find_compressor("lz4"));
}

TEST_CASE("the checksum is CRC-32C") {
  Buffer bytes;
  wire::append_message(bytes, 1, 0, {.flags = wire::kChecksumPresent});
  CHECK(to_hex(bytes.view()) == "1e0000000100000000000000dd07000001000000000500000000deab1c76");
  ++bytes.data()[4];
  CHECK(parse_error(bytes) == ErrorCode::kChecksumMismatch);
}

TEST_CASE("a legacy handshake is unwrapped") {
  Buffer bytes;
  bytes.put(wire::Header{.op_code = wire::OpCode::kQuery});
  bytes.put(std::uint32_t{0});
  bytes.append("admin.$cmd");
  bytes.put('\0');
  bytes.put(std::uint64_t{0});
  bytes.append(Document{{"$query", Document{{"isMaster", 1}}}}.bytes());
  store(bytes.data(), static_cast<std::uint32_t>(bytes.size()));
  wire::Message message;
  wire::parse(bytes.view(), message);
  CHECK(message.legacy_database == "admin");
  CHECK(message.body.front().name == "isMaster");
}

TEST_CASE("broken framing is refused") {
  CHECK(parse_error(insert_message(1U << 2)) == ErrorCode::kProtocolError);
  CHECK(parse_error(insert_message(0, "insert")) == ErrorCode::kIDLDuplicateField);
  for (const Compressor compressor : kCompressors) {
    const Buffer plain = insert_message(0);
    const auto true_size = static_cast<std::uint32_t>(plain.size() - sizeof(wire::Header));
    Buffer bytes = wire::compress_message(plain.view(), compressor);
    for (const std::uint32_t claim : {0U, true_size - 1, true_size + 1, UINT32_MAX}) {
      store(bytes.data() + sizeof(wire::Header) + sizeof(wire::OpCode), claim);
      CHECK(parse_error(bytes) == ErrorCode::kProtocolError);
    }
  }
}

TEST_CASE("a cut or damaged message never does worse than throw") {
  RandomBson random(6);
  for (int i = 0; i < 3000; ++i) {
    Buffer whole = insert_message(wire::kChecksumPresent * (i % 2));
    if (i % 3 == 0) whole = wire::compress_message(whole.view(), kCompressors[random.below(4)]);
    Buffer bytes(whole.view().substr(0, i % 5 == 0 ? 4 + random.below(60) : whole.size()));
    store(bytes.data(), static_cast<std::uint32_t>(bytes.size()));
    const auto byte = static_cast<char>(random.below(256));
    bytes.data()[random.below(std::min<std::size_t>(bytes.size(), 100))] = byte;
    REQUIRE_NOTHROW(parse_error(bytes));
  }
}

}  // namespace
}  // namespace ostraca::test
