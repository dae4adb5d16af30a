#pragma once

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

// Names the first stage in the way and the reason, or is empty if there is none. `stages` is an
// array. It looks only at how they are written, and does not check that they parse.
std::optional<std::string> why_not_materializable(DocumentView stages);

// The stages up to and including the first $group.
Array stages_through_group(DocumentView stages);

}  // namespace ostraca::query
