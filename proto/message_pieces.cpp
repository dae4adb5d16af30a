#include "proto/message_pieces.h"

#include "proto/invariant.h"

namespace ostraca::wire {

std::array<std::string_view, 3> message_pieces(Buffer& scratch, std::int32_t request_id,
                                               std::int32_t response_to, Outgoing message) {
  INVARIANT((message.flags & kChecksumPresent) == 0);
  constexpr std::size_t kSizeBytes = sizeof(std::uint32_t);
  // After the flags and the section's kind.
  constexpr std::size_t kBodyOffset = sizeof(Header) + sizeof message.flags + 1;
  const std::string_view fields =
      message.body.bytes().substr(kSizeBytes, message.body.byte_size() - kSizeBytes - 1);
  message.body = {};
  scratch.clear();
  append_message(scratch, request_id, response_to, message);
  for (char* size : {scratch.data(), scratch.data() + kBodyOffset}) {
    store(size, static_cast<std::uint32_t>(load<std::uint32_t>(size) + fields.size()));
  }
  const std::string_view around = scratch.view();
  return {around.substr(0, kBodyOffset + kSizeBytes), fields,
          around.substr(kBodyOffset + kSizeBytes)};
}

}  // namespace ostraca::wire
