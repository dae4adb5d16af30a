#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "proto/document.h"

// Which pipelines a materialized view may have: deterministic stages that take one document at a
// time, a $group from which a document can be taken out again, and then any stages.
namespace ostraca::query {

// Leads a pipeline that is read through a materialized view, and holds that view's name. It changes
// no row, but lets a shard answer the stages up to the $group from the groups that it keeps.
inline constexpr std::string_view kMaterializedStage = "$_materialized";

// What a view keeps for an accumulator: a sum, or all the values in their own order or in that of
// a sortBy, to be read from one end.
enum class Keeping : std::uint8_t { kSum, kLeast, kGreatest, kTop, kBottom };

std::optional<Keeping> keeping_of(std::string_view accumulator);  // Empty if it cannot be kept.

// Names the first stage in the way and the reason, or is empty if there is none. `stages` is an
// array. It looks only at how they are written, and does not check that they parse.
std::optional<std::string> why_not_materializable(DocumentView stages);

// The stages up to and including the first $group.
Array stages_through_group(DocumentView stages);

}  // namespace ostraca::query
