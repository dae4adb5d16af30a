#pragma once

#include "server/commands/change_feed.h"
#include "server/commands/command.h"
#include "server/commands/context.h"
#include "server/commands/query.h"

namespace ostraca {

// The end of the pipeline of a change stream or a tailable find, where its cursor waits for rows.
class Tail final : public query::Source {
 public:
  // Takes over the query's source.
  explicit Tail(Query& query);

  // Starts a reply, which may wait this long for its first event.
  void start_reply(net::Duration patience);
  // Says whether next() now has rows or the end to give; it must not be called otherwise.
  bool fetch(std::size_t wanted);
  void note_sent(const query::Row& row);
  // For a change stream: the client has been sent every event up to here.
  query::ResumeToken position(bool has_unsent_rows) const;

 private:
  bool fill(query::Batch& batch) override;

  ChangeFeed* changes_;  // The same as the feed, or null.
  Feed& feed_;
  query::Batch fetched_;
  bool more_ = true;
  query::ResumeToken sent_;
  net::Deadline deadline_;
  net::Deadline search_deadline_;
  bool reply_has_events_ = false;
};

// Refuses the read concerns and sessions that do not go with a change stream.
void check_change_stream(const Context& context, const Arguments& args);

// Tells the driver whether a stream that failed like this can be resumed.
void label_stream_error(Context& context, const Error& error);

}  // namespace ostraca
