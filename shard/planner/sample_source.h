#pragma once

#include <optional>

#include "shard/planner/shortcut.h"

namespace ostraca::shard {

// Serves a $sample of a whole collection by fetching random records. Each document is as likely as
// any other, and none comes twice. Empty if the pipeline starts otherwise, or a scan costs less.
std::optional<Shortcut> open_sample(const ReadScope& scope, const query::Pipeline& pipeline);

}  // namespace ostraca::shard
