#pragma once

#include "router/write_channel.h"
#include "server/query/environment.h"
#include "server/query/match/filter.h"

namespace ostraca::router {

// An update or a delete whose filter does not plainly give the shard key.
class ScatteredWrite {
 public:
  // Parses the filter, and throws its errors.
  ScatteredWrite(WriteChannel& channel, Routing& routing, std::size_t index);

  // The one shard that can do all of it, if there is one. It can then travel in a batch.
  std::optional<Target> sole_target() const;
  // Changes each match once, or just one, or upserts, even while chunks move. It deals with
  // StaleConfig itself. The result has at most one failure, and its indexes are 0.
  WriteResult run();

 private:
  const RoutingTable& table() const { return *routing_.table(); }
  std::vector<Target> candidates() const;
  std::vector<WriteResult> send(std::span<const Target> targets, DocumentView entry,
                                const Route& route = {});

  bool documents_can_move() const;
  WriteResult write_every_match(DocumentView entry);
  WriteResult write_one_match(DocumentView entry);
  bool probes_may_have_missed_a_match() const;
  // Sends the statement itself, under the fence of the last probes.
  WriteResult write_on(const Target& target, DocumentView entry);
  WriteResult upsert();
  // Where the upserted document belongs, and a statement that inserts it there.
  std::pair<Target, Document> plan_upsert() const;

  WriteChannel& channel_;
  Routing& routing_;
  std::size_t index_;
  const WriteStatement& statement_;
  query::Environment environment_;
  query::Filter filter_;
  std::optional<Fence> fence_;
};

}  // namespace ostraca::router
