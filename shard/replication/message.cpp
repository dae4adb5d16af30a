#include "shard/replication/message.h"

#include <array>

#include "proto/error.h"
#include "shard/replication/membership.h"

namespace ostraca::replication {
namespace {

constexpr std::array kNumbers = {&Message::term,   &Message::index,   &Message::index_term,
                                 &Message::commit, &Message::applied, &Message::round};
constexpr std::array kTimes = {&Message::stamp, &Message::promise};
constexpr std::array kFlags = {&Message::granted, &Message::pre_vote, &Message::transfer,
                               &Message::oldest,  &Message::serving,  &Message::lacks_room};

constexpr std::size_t kEntryHeadBytes = sizeof(Term) + sizeof(std::uint32_t) + sizeof(EntryKind);
// Far from overflow, whatever is added to it.
constexpr std::uint64_t kMaxNumber = std::uint64_t{1} << 62U;

void require(bool condition) {
  if (!condition) fail(ErrorCode::kProtocolError, "malformed replication message");
}

template <class Enum>
Enum get_enum(ByteReader& in, Enum highest) {
  const auto value = in.get<std::uint8_t>();
  require(value <= static_cast<std::uint8_t>(highest));
  return static_cast<Enum>(value);
}

void decode_entries(Message& message, ByteReader in, std::shared_ptr<const Buffer> owner) {
  const std::size_t count = in.get<std::uint32_t>();
  ByteReader heads(in.take(count * kEntryHeadBytes));
  if (count > 0 && !owner) {
    owner = std::make_shared<const Buffer>(in.rest());
    in = ByteReader(owner->view());
  }
  message.entries.reserve(count);
  Term previous_term = message.index_term;
  while (!heads.done()) {
    Entry entry{.index = message.index + 1 + message.entries.size(), .owner = owner};
    entry.term = heads.get<Term>();
    entry.payload = in.take(heads.get<std::uint32_t>());
    entry.kind = get_enum(heads, EntryKind::kMembership);
    require(previous_term <= entry.term && entry.term <= message.term);
    // Once logged, one that cannot be read would stop every later start.
    if (entry.kind == EntryKind::kMembership) Membership::decode(entry.payload);
    previous_term = entry.term;
    message.entries.push_back(std::move(entry));
  }
  require(in.done());
}

}  // namespace

void encode_head(const Message& message, Buffer& out) {
  const std::size_t start = out.size();
  out.put(std::uint32_t{0});
  out.put(message.kind);
  out.put(message.ambition);
  for (const auto field : kNumbers) out.put(message.*field);
  for (const auto field : kTimes) out.put(message.*field);
  for (const auto field : kFlags) out.put(message.*field);
  out.put(static_cast<std::uint32_t>(message.entries.size()));
  std::size_t payload_bytes = 0;
  for (const Entry& entry : message.entries) {
    out.put(entry.term);
    out.put(static_cast<std::uint32_t>(entry.payload.size()));
    out.put(entry.kind);
    payload_bytes += entry.payload.size();
  }
  store(out.data() + start, static_cast<std::uint32_t>(out.size() - start + payload_bytes));
}

Message decode_message(std::string_view frame, std::shared_ptr<const Buffer> owner) {
  ByteReader in(frame);
  require(in.get<std::uint32_t>() == frame.size());
  Message message;
  message.kind = get_enum(in, MessageKind::kTakeOver);
  message.ambition = get_enum(in, Ambition::kEager);
  for (const auto field : kNumbers) {
    message.*field = in.get<std::uint64_t>();
    require(message.*field < kMaxNumber);
  }
  for (const auto field : kTimes) {
    const auto time = in.get<std::uint64_t>();
    require(time < kMaxNumber);
    message.*field = static_cast<Millis>(time);
  }
  for (const auto field : kFlags) message.*field = in.get<std::uint8_t>() != 0;
  require(message.is_reply() || message.index_term >= kFirstTerm);
  decode_entries(message, in, std::move(owner));
  return message;
}

}  // namespace ostraca::replication
