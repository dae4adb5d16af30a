#pragma once

#include <optional>

#include "deploy/layout.h"
#include "proto/function_ref.h"

namespace ostraca::deploy {

// Runs `work` in a fiber, where it can call the nodes. Waits for it and rethrows what it throws.
void run_in_fiber(FunctionRef<void()> work);

// The node's reply to hello, or empty if it gives none in a short time. From a fiber.
std::optional<Document> try_hello(const Node& node);

}  // namespace ostraca::deploy
