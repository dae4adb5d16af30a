#include "proto/wire.h"

#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <boost/crc.hpp>
#include <memory>

#include "proto/error.h"
#include "proto/validate.h"

namespace ostraca::wire {
namespace {

enum class Section : std::uint8_t { kBody = 0, kSequence = 1 };

// A receiver must refuse a bit in the lower half that it does not know.
constexpr std::uint32_t kUnknownRequiredFlags = 0xFFFF & ~(kChecksumPresent | kMoreToCome);
// No command takes more than two; the bound keeps the check for repeated names cheap.
constexpr std::size_t kMaxSequences = 16;
constexpr std::string_view kCommandSuffix = ".$cmd";
// Replies are compressed on the event loop, so speed counts for more than size.
constexpr int kCompressionLevel = 1;

std::uint32_t checksum(std::string_view bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc32c;
  crc32c.process_bytes(bytes.data(), bytes.size());
  return crc32c.checksum();
}

// Writes its result to `to`, whose size it then corrects. False if the input is corrupt or too
// long.
using Transform = bool (*)(std::string_view from, char* to, std::size_t& size);

bool copy_plain(std::string_view from, char* to, std::size_t& size) {
  if (from.size() > size) return false;
  size = from.copy(to, size);
  return true;
}

bool deflate_snappy(std::string_view from, char* to, std::size_t& size) {
  return snappy_compress(from.data(), from.size(), to, &size) == SNAPPY_OK;
}

bool inflate_snappy(std::string_view from, char* to, std::size_t& size) {
  return snappy_uncompress(from.data(), from.size(), to, &size) == SNAPPY_OK;
}

bool deflate_zlib(std::string_view from, char* to, std::size_t& size) {
  return compress2(reinterpret_cast<Bytef*>(to), &size, reinterpret_cast<const Bytef*>(from.data()),
                   from.size(), kCompressionLevel) == Z_OK;
}

bool inflate_zlib(std::string_view from, char* to, std::size_t& size) {
  return uncompress(reinterpret_cast<Bytef*>(to), &size,
                    reinterpret_cast<const Bytef*>(from.data()), from.size()) == Z_OK;
}

bool deflate_zstd(std::string_view from, char* to, std::size_t& size) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  size = ZSTD_compressCCtx(context.get(), to, size, from.data(), from.size(), kCompressionLevel);
  return ZSTD_isError(size) == 0;
}

bool inflate_zstd(std::string_view from, char* to, std::size_t& size) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  size = ZSTD_decompressDCtx(context.get(), to, size, from.data(), from.size());
  return ZSTD_isError(size) == 0;
}

struct Codec {
  std::string_view name;
  std::size_t (*max_deflated_size)(std::size_t size);
  Transform deflate;
  Transform inflate;
};
// In the order of Compressor's numbers.
constexpr Codec kCodecs[] = {
    {"noop", [](std::size_t size) { return size; }, copy_plain, copy_plain},
    {"snappy", snappy_max_compressed_length, deflate_snappy, inflate_snappy},
    {"zlib", compressBound, deflate_zlib, inflate_zlib},
    {"zstd", ZSTD_compressBound, deflate_zstd, inflate_zstd},
};

// Returns the message as it was before compression, header included: a checksum covers that.
std::string_view inflate_message(ByteReader reader, Message& message) {
  const auto op_code = reader.get<OpCode>();
  const auto size = reader.get<std::uint32_t>();
  const auto id = reader.get<std::uint8_t>();
  if (id >= std::size(kCodecs)) fail(ErrorCode::kProtocolError, "unknown compressor {}", id);
  if (size > kMaxMessageBytes - sizeof(Header)) {
    fail(ErrorCode::kProtocolError, "a compressed message claims to hold {} bytes", size);
  }
  message.compressor = static_cast<Compressor>(id);
  message.header.op_code = op_code;
  message.header.size = size + sizeof(Header);
  message.inflated.reserve(message.header.size);
  message.inflated.put(message.header);
  std::size_t inflated_size = size;
  if (!kCodecs[id].inflate(reader.rest(), message.inflated.extend(size), inflated_size) ||
      inflated_size != size) {
    fail(ErrorCode::kProtocolError, "a message compressed with {} is corrupt", kCodecs[id].name);
  }
  return message.inflated.view();
}

DocumentView take_document(ByteReader& reader) {
  // MongoDB counts the levels below a command, not the command itself.
  const DocumentView document = validate_document(reader.rest(), kMaxNesting + 1);
  reader.take(document.byte_size());
  return document;
}

void parse_sequence(ByteReader& sections, Message& message) {
  const auto size = sections.get<std::uint32_t>();
  if (size < sizeof size) fail(ErrorCode::kProtocolError, "a document sequence is too short");
  ByteReader reader(sections.take(size - sizeof size));
  const std::string_view name = reader.get_cstring();
  if (!is_valid_utf8(name)) fail(ErrorCode::kProtocolError, "a sequence's name is not UTF-8");
  if (message.sequences.size() == kMaxSequences) {
    fail(ErrorCode::kProtocolError, "a message has more than {} sequences", kMaxSequences);
  }
  if (std::ranges::find(message.sequences, name, &Sequence::name) != message.sequences.end()) {
    fail(ErrorCode::kIDLDuplicateField, "the document sequence '{}' is repeated", name);
  }
  Sequence& sequence = message.sequences.emplace_back(Sequence{.name = name});
  while (!reader.done()) sequence.documents.push_back(take_document(reader));
}

// Returns what lies between the flags and the checksum.
std::string_view parse_envelope(std::string_view bytes, Message& message) {
  ByteReader reader(bytes.substr(sizeof(Header)));
  message.flags = reader.get<std::uint32_t>();
  if ((message.flags & kUnknownRequiredFlags) != 0) {
    fail(ErrorCode::kProtocolError, "a message has unknown required flags: {:#x}", message.flags);
  }
  if ((message.flags & kChecksumPresent) == 0) return reader.rest();
  const std::string_view sections = reader.take(reader.rest().size() - sizeof(std::uint32_t));
  if (reader.get<std::uint32_t>() != checksum(bytes.substr(0, bytes.size() - 4))) {
    fail(ErrorCode::kChecksumMismatch, "a message's checksum does not match its contents");
  }
  return sections;
}

void parse_message(std::string_view bytes, Message& message) {
  ByteReader sections(parse_envelope(bytes, message));
  bool has_body = false;
  while (!sections.done()) {
    const auto kind = sections.get<Section>();
    if (kind == Section::kSequence) {
      parse_sequence(sections, message);
    } else if (kind == Section::kBody && !has_body) {
      message.body = take_document(sections);
      has_body = true;
    } else {
      fail(ErrorCode::kProtocolError, "a message has a second body or an unknown kind of section");
    }
  }
  if (!has_body) fail(ErrorCode::kProtocolError, "a message has no body");
  for (const Sequence& sequence : message.sequences) {
    if (!message.body.has(sequence.name)) continue;
    fail(ErrorCode::kIDLDuplicateField, "'{}' is both a field and a sequence", sequence.name);
  }
}

void parse_query(std::string_view bytes, Message& message) {
  ByteReader reader(bytes.substr(sizeof(Header)));
  reader.take(sizeof(std::uint32_t));  // Flags, of which none concerns a handshake.
  const std::string_view collection = reader.get_cstring();
  if (!collection.ends_with(kCommandSuffix) || !is_valid_utf8(collection)) {
    fail(ErrorCode::kProtocolError, "OP_QUERY is accepted only for commands");
  }
  message.legacy_database = collection.substr(0, collection.size() - kCommandSuffix.size());
  reader.take(2 * sizeof(std::int32_t));  // The numbers to skip and to return.
  message.body = take_document(reader);
  // Drivers wrap the command when they put a read preference beside it.
  const auto [name, value] = message.body.front();
  if ((name == "$query" || name == "query") && value.is_document()) {
    message.body = value.as_document();
  }
}

// Makes the size at `start` cover all that follows.
void patch_size(Buffer& out, std::size_t start, std::size_t still_to_come = 0) {
  store(out.data() + start, static_cast<std::uint32_t>(out.size() - start + still_to_come));
}

void append_sequence(Buffer& out, const Sequence& sequence) {
  out.put(Section::kSequence);
  const std::size_t start = out.size();
  out.extend(sizeof(std::uint32_t));
  out.append(sequence.name);
  out.put('\0');
  for (const DocumentView document : sequence.documents) out.append(document.bytes());
  patch_size(out, start);
}

}  // namespace

void parse(std::string_view bytes, Message& message) {
  message.header = {};
  message.flags = 0;
  message.compressor.reset();
  message.legacy_database = {};
  message.body = {};
  message.sequences.clear();
  message.inflated = {};

  ByteReader reader(bytes);
  message.header = reader.get<Header>();
  if (message.header.size != bytes.size()) {
    fail(ErrorCode::kProtocolError, "a message of {} bytes claims to have {}", bytes.size(),
         message.header.size);
  }
  if (message.header.op_code == OpCode::kCompressed) bytes = inflate_message(reader, message);
  if (message.header.op_code == OpCode::kMessage) return parse_message(bytes, message);
  if (message.header.op_code == OpCode::kQuery) return parse_query(bytes, message);
  fail(ErrorCode::kProtocolError, "unsupported operation code {}",
       static_cast<std::int32_t>(message.header.op_code));
}

void append_message(Buffer& out, std::int32_t request_id, std::int32_t response_to,
                    const Outgoing& message) {
  constexpr std::size_t kFramingBytes = sizeof(Header) + 4 + 1;
  const std::size_t start = out.size();
  out.reserve(start + kFramingBytes + message.body.byte_size() + message.extra.byte_size());
  out.put(Header{0, request_id, response_to, OpCode::kMessage});
  out.put(message.flags);

  out.put(Section::kBody);
  const std::size_t body_start = out.size();
  out.append({message.body.data(), message.body.byte_size() - 1});
  out.append(message.extra.bytes().substr(sizeof(std::uint32_t)));
  patch_size(out, body_start);
  for (const Sequence& sequence : message.sequences) append_sequence(out, sequence);

  const bool checked = (message.flags & kChecksumPresent) != 0;
  patch_size(out, start, checked ? sizeof(std::uint32_t) : 0);
  if (checked) out.put(checksum(out.view().substr(start)));
}

void append_legacy_reply(Buffer& out, std::int32_t request_id, std::int32_t response_to,
                         DocumentView body) {
  constexpr std::uint32_t kAwaitCapable = 1U << 3;
  const std::size_t start = out.size();
  out.put(Header{0, request_id, response_to, OpCode::kReply});
  out.put(kAwaitCapable);
  out.put(std::int64_t{0});  // The cursor.
  out.put(std::int32_t{0});  // The position in it.
  out.put(std::int32_t{1});  // The number of documents.
  out.append(body.bytes());
  patch_size(out, start);
}

std::optional<Compressor> find_compressor(std::string_view name) {
  const Codec* found = std::ranges::find(kCodecs, name, &Codec::name);
  if (found == std::end(kCodecs)) return std::nullopt;
  return static_cast<Compressor>(found - kCodecs);
}

Buffer compress_message(std::string_view message, Compressor compressor) {
  const Codec& codec = kCodecs[static_cast<std::size_t>(compressor)];
  const auto header = load<Header>(message.data());
  const std::string_view payload = message.substr(sizeof(Header));
  Buffer out;
  out.put(Header{0, header.request_id, header.response_to, OpCode::kCompressed});
  out.put(header.op_code);
  out.put(static_cast<std::uint32_t>(payload.size()));
  out.put(compressor);
  const std::size_t start = out.size();
  std::size_t size = codec.max_deflated_size(payload.size());
  char* deflated = out.extend(size);
  if (!codec.deflate(payload, deflated, size)) {
    fail(ErrorCode::kInternalError, "{} failed to compress a message", codec.name);
  }
  out.truncate(start + size);
  patch_size(out, 0);
  return out;
}

}  // namespace ostraca::wire
