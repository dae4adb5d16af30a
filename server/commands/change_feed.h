#pragma once

#include "server/commands/feed.h"
#include "server/query/changes/resume_token.h"

namespace ostraca {

// The events of a change stream, in the order of their tokens, which are the rows' sort keys.
// It ends only with an invalidation.
class ChangeFeed : public Feed {
 public:
  // Every event at or below it has been given out, and no other.
  virtual query::ResumeToken position() const = 0;
  // A router holds an event of this time back until the position has passed it. Any thread.
  virtual void hurry(ClusterTime /*time*/) {}
  // On a shard: when it was last told that another is about to be added, at least up to position().
  virtual ClusterTime last_addition() const { return {}; }

 protected:
  ChangeFeed() : Feed("CHANGE_FEED") {}
};

// No router uses this database, so the version of its placement on a shard stands for
// ChangeFeed::last_addition().
inline constexpr std::string_view kAdditionsDatabase = "local";

// From a router to the member that has the cursor: {_hurryChanges: cursor id, time}.
inline constexpr std::string_view kHurryCommand = "_hurryChanges";

}  // namespace ostraca
