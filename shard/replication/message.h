#pragma once

#include <vector>

#include "shard/replication/entry.h"

namespace ostraca::replication {

enum class MessageKind : std::uint8_t { kAppend, kAppendReply, kVote, kVoteReply, kTakeOver };

// Whether a member would be primary.
enum class Ambition : std::uint8_t { kNone, kWilling, kEager };

// What members say to each other. Fields that a kind does not use stay zero.
struct Message {
  MessageKind kind = MessageKind::kAppend;
  ServerId peer = kNobody;  // The receiver of an outgoing message, the sender of an incoming one.
  Term term = 0;
  // kAppend: the entry before `entries`. kVote and kTakeOver: the sender's last entry.
  // kAppendReply: the last matching entry on disk, or, in a refusal, the one to try next.
  Index index = 0;
  Term index_term = 0;
  Index commit = 0;
  // kAppend: report at once on having applied this much. kAppendReply: how much is applied.
  Index applied = 0;
  Millis stamp = 0;    // The leader's clock at sending. Replies give back the latest.
  Millis promise = 0;  // For how long the receiver must vote for no one else.
  // Counts the leader's changes of position for this follower, to tell stale replies.
  std::uint64_t round = 0;
  bool granted = false;
  bool pre_vote = false;
  bool transfer = false;    // The leader of the previous term asked for this election.
  bool oldest = false;      // The leader has no entry before these.
  bool serving = false;     // The leader is primary.
  bool lacks_room = false;  // The follower's disk is nearly full.
  Ambition ambition = Ambition::kNone;
  std::vector<Entry> entries;

  bool is_reply() const {
    return kind == MessageKind::kAppendReply || kind == MessageKind::kVoteReply;
  }
};

// A frame is its 32-bit size, the fixed fields, the entries' headers, and then their payloads.
inline constexpr std::size_t kMaxFrameBytes = std::size_t{256} << 20U;

// Appends all of the frame but the payloads, which the caller may send from where they are.
void encode_head(const Message& message, Buffer& out);
// The entries refer to `frame`, which `owner` should hold; if it is null they get a copy.
// Throws Error for a malformed frame.
Message decode_message(std::string_view frame, std::shared_ptr<const Buffer> owner);

}  // namespace ostraca::replication
