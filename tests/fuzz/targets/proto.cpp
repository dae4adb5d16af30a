#include <algorithm>
#include <boost/crc.hpp>
#include <compare>
#include <cstddef>
#include <string>
#include <vector>

#include "proto/error.h"
#include "proto/json.h"
#include "proto/key.h"
#include "proto/validate.h"
#include "proto/wire.h"
#include "server/query/changes/resume_token.h"
#include "tests/fuzz/target.h"
#include "tests/unit/random_bson.h"

namespace ostraca::fuzz {
namespace {

constexpr int kRandomSeeds = 100;
constexpr Direction kDirections[] = {Direction::kAscending, Direction::kDescending};
constexpr wire::Compressor kCompressors[] = {wire::Compressor::kNone, wire::Compressor::kSnappy,
                                             wire::Compressor::kZlib, wire::Compressor::kZstd};

Seeds document_seeds() {
  test::RandomBson random(1);
  Seeds seeds;
  for (int count = 0; count < kRandomSeeds; ++count) seeds.emplace_back(random.document(3).bytes());
  return seeds;
}

Document rebuilt(DocumentView document) {
  Builder out;
  for (const auto& [name, value] : document) {
    const bool is_composite = value.is_document() || value.is_array();
    out.add(name, is_composite ? Value(value.type(), rebuilt(value.as_document()).bytes()) : value);
  }
  return out.finish();
}

void check_bson(std::string_view input) {
  const DocumentView document = validate_document(input);
  expect(document.byte_size() <= input.size(), "a document lies within its input");
  expect(rebuilt(document).bytes() == document.bytes(), "a document is the sum of its values");
  expect(!nests_deeper_than(document, kMaxNesting), "nesting is bounded");
  expect(compare(document, document) == 0, "a document equals itself");
  for (const Element& element : document) expect(document.has(element.name), "a field is found");
  describe(document);
  hash_for_index(document);
}

void check_key_of(Value value, Direction direction) {
  std::string key;
  append_key(key, value, direction);
  expect(key_field_size(key + "more", direction) == key.size(), "a key's field has a known end");
  if (is_decodable(value)) expect(equal(decode_key(key, direction), value), "a key decodes");
}

void check_keys(DocumentView input) {
  constexpr std::size_t kMaxValues = 12;
  std::vector<Value> values;
  for (const Element& element : input) {
    if (values.size() < kMaxValues) values.push_back(element.value);
  }
  for (const Value value : values) {
    expect_no_error([value] {
      for (const Direction direction : kDirections) check_key_of(value, direction);
    });
    const std::string key = encode_key(value);
    for (const Value other : values) {
      expect((key <=> encode_key(other)) == (compare(value, other) <=> 0),
             "keys sort as their values do");
    }
  }
}

Seeds key_seeds() {
  Seeds seeds;
  for (const std::string& document : document_seeds()) {
    std::string& key = seeds.emplace_back();
    for (const Element& field : DocumentView(document.data())) append_key(key, field.value);
  }
  return seeds;
}

void check_key_bytes(std::string_view input) {
  while (!input.empty()) {
    const std::size_t size = key_field_size(input, Direction::kAscending);
    expect(size > 0 && size <= input.size(), "a field lies within its key");
    std::vector<char> field(input.begin(), input.begin() + static_cast<std::ptrdiff_t>(size));
    encode_key(decode_key(field, Direction::kAscending));
    input.remove_prefix(size);
  }
}

Seeds wire_seeds() {
  const Document body{{"insert", "c"}, {"$db", "db"}};
  const std::vector<wire::Sequence> sequences{{"documents", {body, DocumentView()}}};
  Seeds seeds;
  for (const std::uint32_t flags : {0U, wire::kChecksumPresent | wire::kMoreToCome}) {
    Buffer message;
    wire::append_message(message, 1, 0, {.body = body, .sequences = sequences, .flags = flags});
    seeds.emplace_back(message.view());
    for (const wire::Compressor compressor : kCompressors) {
      seeds.emplace_back(wire::compress_message(message.view(), compressor).view());
    }
  }
  Buffer query;
  query.put(wire::Header{.op_code = wire::OpCode::kQuery});
  query.put(std::uint32_t{0});
  query.append({"admin.$cmd", sizeof "admin.$cmd"});
  query.put(std::uint64_t{0});
  query.append(Document{{"$query", Document{{"hello", 1}}}}.bytes());
  seeds.emplace_back(query.view());
  return seeds;
}

// Makes the size and any checksum right, which mutations would hardly ever do.
Buffer repaired_message(std::string_view input) {
  Buffer message(input);
  if (input.size() < sizeof(wire::Header) + 2 * sizeof(std::uint32_t)) return message;
  store(message.data(), static_cast<std::uint32_t>(input.size()));
  if (load<wire::Header>(input.data()).op_code == wire::OpCode::kMessage &&
      (input[sizeof(wire::Header)] & wire::kChecksumPresent) != 0) {
    const std::size_t covered = input.size() - sizeof(std::uint32_t);
    boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc32c;
    crc32c.process_bytes(message.data(), covered);
    store(message.data() + covered, static_cast<std::uint32_t>(crc32c.checksum()));
  }
  return message;
}

Buffer encoded(const wire::Message& message) {
  Buffer out;
  wire::append_message(
      out, message.header.request_id, message.header.response_to,
      {.body = message.body, .sequences = message.sequences, .flags = message.flags});
  return out;
}

void check_wire(std::string_view input) {
  wire::Message message;
  succeeds([&] { wire::parse(input, message); });
  const Buffer repaired = repaired_message(input);
  wire::parse(repaired.view(), message);
  expect_valid(message.body);
  for (const wire::Sequence& sequence : message.sequences) {
    std::ranges::for_each(sequence.documents, expect_valid);
  }
  const Buffer plain = encoded(message);
  const Buffer compressed =
      wire::compress_message(plain.view(), kCompressors[input.size() % std::size(kCompressors)]);
  expect_no_error([&] { wire::parse(compressed.view(), message); });
  expect(encoded(message).view() == plain.view(), "a message survives compression");
}

Seeds token_seeds() {
  const query::ResumeToken token({1, 2}, 3, {4, 5}, 6);
  Seeds seeds;
  for (const auto& variant : {token, token.invalidation(), token.fragment(1), token.after({})}) {
    Builder seed;
    seed.add_all(variant.encode()).add("_typeBits", Binary{});
    seeds.emplace_back(seed.finish_view().bytes());
  }
  return seeds;
}

void check_token(DocumentView input) {
  using query::ResumeToken;
  const ResumeToken token = ResumeToken::decode(input);
  expect_no_error(
      [&] { expect(ResumeToken::decode(token.encode()) == token, "a token survives encoding"); });
  expect(ResumeToken::before(token.time()) <= token && token <= ResumeToken::after(token.time()),
         "a token lies within its time");
}

}  // namespace

std::vector<Target> proto_targets() {
  using enum Target::Input;
  return {{"wire", kBytes, wire_seeds, check_wire},
          {"bson", kBytes, document_seeds, check_bson},
          {"key-order", kDocument, document_seeds, on_document<check_keys>},
          {"key-bytes", kBytes, key_seeds, check_key_bytes},
          {"resume-token", kDocument, token_seeds, on_document<check_token>}};
}

}  // namespace ostraca::fuzz
