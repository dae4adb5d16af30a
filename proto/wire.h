#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "proto/document.h"

// MongoDB's wire protocol, as bytes in memory.
namespace ostraca::wire {

enum class OpCode : std::int32_t { kReply = 1, kQuery = 2004, kCompressed = 2012, kMessage = 2013 };
enum class Compressor : std::uint8_t { kNone = 0, kSnappy = 1, kZlib = 2, kZstd = 3 };

struct Header {
  std::uint32_t size = 0;  // Of the whole message.
  std::int32_t request_id = 0;
  std::int32_t response_to = 0;
  OpCode op_code = OpCode::kMessage;
};

inline constexpr std::uint32_t kChecksumPresent = 1U << 0;
inline constexpr std::uint32_t kMoreToCome = 1U << 1;
inline constexpr std::uint32_t kExhaustAllowed = 1U << 16;

// An OP_MSG section of kind 1: stands for an array field of the body.
struct Sequence {
  std::string_view name;
  std::vector<DocumentView> documents;
};

// A command or a reply. It refers to the bytes that it was parsed from.
struct Message {
  Header header;
  std::uint32_t flags = 0;
  std::optional<Compressor> compressor;  // Set if it came in an OP_COMPRESSED.
  std::string_view legacy_database;      // Of an OP_QUERY, whose body has no $db.
  DocumentView body;
  std::vector<Sequence> sequences;
  Buffer inflated;  // Owns the bytes of a compressed message.
};

// Parses and validates one whole OP_MSG, OP_QUERY command or OP_COMPRESSED. Throws Error:
// ProtocolError or ChecksumMismatch if the framing is broken, and others for a bad document, in
// which case `message` already has the header and flags that a reply needs.
void parse(std::string_view bytes, Message& message);

// What to send as an OP_MSG. `extra` holds further fields of the body, which lets a router pass on
// a client's command without rebuilding it.
struct Outgoing {
  DocumentView body;
  DocumentView extra;
  std::span<const Sequence> sequences;
  std::uint32_t flags = 0;
};

void append_message(Buffer& out, std::int32_t request_id, std::int32_t response_to,
                    const Outgoing& message);
// The OP_REPLY that answers an OP_QUERY.
void append_legacy_reply(Buffer& out, std::int32_t request_id, std::int32_t response_to,
                         DocumentView body);

std::optional<Compressor> find_compressor(std::string_view name);
// Wraps one whole message in an OP_COMPRESSED.
Buffer compress_message(std::string_view message, Compressor compressor);

}  // namespace ostraca::wire
