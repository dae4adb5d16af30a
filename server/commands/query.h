#pragma once

#include <memory>
#include <optional>

#include "server/commands/command.h"
#include "server/commands/context.h"
#include "server/query/memory_account.h"
#include "server/query/pause.h"
#include "server/query/pipeline/pipeline.h"

namespace ostraca {

class ChangeFeed;
class Feed;

// A parsed read with all that it refers to, so that a cursor can keep it past the request.
// It never moves, and its members are destroyed from the last to the first.
struct Query {
  // find, aggregate, count or distinct; or for explain, a write, which stands for its search.
  static std::unique_ptr<Query> parse(const Context& context, const Arguments& args);

  const Namespace& collection() const { return environment.ns; }
  // Takes the collection's default, which is learnt only after parsing. Unless that is the
  // collation in force or the command names its own, it parses the pipeline again, in the same
  // place.
  void inherit_collation(const Collator* collator) {
    if (collator != environment.collator && !names_collation) parse_again(collator);
  }

  // Parsing copies the environment for nested pipelines before `collections` exists, so what the
  // environment points to is this.
  class Forwarder final : public query::Collections {
   public:
    explicit Forwarder(const Query& query) : query_(query) {}
    std::unique_ptr<query::Source> open(const query::Pipeline& nested) override {
      return query_.collections->open(nested);
    }
    std::unique_ptr<query::Source> provide(const query::NodeSourceRequest& request) override {
      return query_.collections->provide(request);
    }

   private:
    const Query& query_;
  };

  Forwarder forwarder{*this};
  Document command;  // As the client sent it.
  ClusterTime now;   // What $$NOW and $$CLUSTER_TIME came from.
  bool tailable = false;
  bool names_collation = false;
  bool lacks_shards = false;  // Under allowPartialResults: some rows could not be had.
  std::optional<query::MemoryAccount> memory;
  query::Pausables pausables;
  query::Environment environment;
  std::optional<query::Pipeline> pipeline;

  // DataService::open() sets these.
  std::unique_ptr<query::Collections> collections;
  std::unique_ptr<query::Source> source;
  ChangeFeed* feed = nullptr;  // For a change stream: the first of the chain that `source` ends.
  Feed* tailed = nullptr;      // Likewise for a tailable find.

 private:
  void parse_again(const Collator* collator);
};

// The time for $$NOW: the router's if it sent one.
ClusterTime command_time(const Context& context);

// An empty collation stands for the `fallback`.
void apply_collation(query::Environment& environment, DocumentView collation,
                     const Collator* fallback);

// Fills in an environment for a command's filters and updates.
void prepare_environment(query::Environment& environment, ClusterTime now, DocumentView variables,
                         DocumentView collation, const Collator* fallback = nullptr);

}  // namespace ostraca
