#pragma once

#include <array>

#include "proto/wire.h"

namespace ostraca::wire {

// What append_message() writes, in pieces that spare a copy of the body: the middle one lies in the
// body, and the others in `scratch`. The message must have no checksum.
std::array<std::string_view, 3> message_pieces(Buffer& scratch, std::int32_t request_id,
                                               std::int32_t response_to, Outgoing message);

}  // namespace ostraca::wire
