#pragma once

#include "server/query/changes/spec.h"
#include "server/query/pipeline/stage.h"

// The stages of a change stream. Its rows have their ResumeToken as their sort key. The user's
// stages run on the shards, unless they need the document that updateLookup finds.
namespace ostraca::query {

void parse_change_stream(const StageSpec& spec);
void parse_split_large_event(const StageSpec& spec);

// Null unless the stages start with $changeStream.
const ChangeStreamSpec* change_stream_of(const Stages& stages);
// After the last stage of such a pipeline: adds the check that events have kept their _id.
void end_change_stream(Stages& stages);

// Fills in the fullDocument of update events.
StagePtr make_update_lookup_stage();

}  // namespace ostraca::query
