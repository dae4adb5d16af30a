#pragma once

#include "router/errand.h"
#include "server/commands/node.h"

namespace ostraca::router {

class Transactions;

// Serves the shared commands from the shards. Each member is in the file named above it.
class RouterData final : public DataService {
 public:
  RouterData(RoutingCache& cache, Transactions& transactions)
      : cache_(cache), transactions_(transactions) {}

  // reads.cpp, explain.cpp and writes.cpp
  void open(Context& context, Query& query) override;
  Document explain(Context& context, const Arguments& args, Query& query,
                   query::Verbosity verbosity) override;
  WriteResult write(Context& context, const Arguments& args, const WriteRequest& request) override;

  // definitions.cpp
  Document create_collection(Context& context, const Arguments& args) override;
  Document modify_collection(Context& context, const Arguments& args) override;
  Document drop_collection(Context& context, const Arguments& args) override;
  Document rename_collection(Context& context, const Arguments& args) override;
  Document drop_database(Context& context, const Arguments& args) override;
  Document create_indexes(Context& context, const Arguments& args) override;
  Document drop_indexes(Context& context, const Arguments& args) override;
  std::vector<Document> list_collections(Context& context, const Arguments& args) override;
  std::vector<Document> list_indexes(Context& context, const Arguments& args) override;
  Document convert_to_capped(Context& context, const Arguments& args) override;
  Document clone_as_capped(Context& context, const Arguments& args) override;
  Document compact(Context& context, const Arguments& args) override;
  Document validate(Context& context, const Arguments& args) override;

  // statistics.cpp
  Document collection_stats(Context& context, const Arguments& args) override;
  Document database_stats(Context& context, const Arguments& args) override;
  std::vector<Document> list_databases(Context& context) override;

 private:
  RoutingCache& cache_;
  Transactions& transactions_;
};

}  // namespace ostraca::router
