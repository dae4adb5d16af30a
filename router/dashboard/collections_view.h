#pragma once

#include "router/dashboard/sources.h"
#include "server/cluster/survey_messages.h"

namespace ostraca::router {

// One page, merged from the config primary's and each shard's:
//   total, pageSize
//   collections: [{ns, sizes: [{shard, documents, bytes}], map}]. Only a tracked one has a map
//   silent:      the shards that did not answer, whose sizes and untracked collections are missing
// Throws Error if the config servers do not answer.
Document view_collections(const Sources& sources, const cluster::SurveyCollections& request);

// The config primary's reply. Throws Error.
Document view_chunks(const Sources& sources, const cluster::MapChunks& request);

}  // namespace ostraca::router
