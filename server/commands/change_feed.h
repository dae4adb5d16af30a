#pragma once

#include "server/net/task.h"
#include "server/query/changes/resume_token.h"
#include "server/query/source.h"

namespace ostraca {

// The events of a change stream, in the order of their tokens, which are the rows' sort keys.
// next() gives those that are ready and never waits for more. It ends only with an invalidation.
class ChangeFeed : public query::Source {
 public:
  // Every event at or below it has been given out, and no other.
  virtual query::ResumeToken position() const = 0;
  // After a next() that gave no rows: returns true as soon as another is worth trying, and false
  // at the deadline, or when a router needs to hear the position.
  virtual bool wait(net::Deadline deadline) = 0;
  // A router holds an event of this time back until the position has passed it. Any thread.
  virtual void hurry(ClusterTime /*time*/) {}

  // Whether the last next() gave no rows. The stages that follow then hold none either.
  bool is_drained() const { return is_drained_; }

 protected:
  ChangeFeed() : Source("CHANGE_FEED") {}

  virtual bool add_events(query::Batch& batch) = 0;  // As fill().

 private:
  bool fill(query::Batch& batch) final {
    const bool more = add_events(batch);
    is_drained_ = batch.rows.empty();
    return more;
  }

  bool is_drained_ = false;
};

// From a router to the member that has the cursor: {_hurryChanges: cursor id, time}.
inline constexpr std::string_view kHurryCommand = "_hurryChanges";

}  // namespace ostraca
