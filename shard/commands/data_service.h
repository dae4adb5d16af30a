#pragma once

#include "server/commands/node.h"

namespace ostraca::shard {

class Engine;

// Serves the shared commands from one member's data. Each member is in the file named above it.
class LocalData final : public DataService {
 public:
  explicit LocalData(Engine& engine) : engine_(engine) {}

  // data_service.cpp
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

  // capping.cpp
  Document convert_to_capped(Context& context, const Arguments& args) override;
  Document clone_as_capped(Context& context, const Arguments& args) override;

  // maintenance.cpp
  Document compact(Context& context, const Arguments& args) override;
  Document validate(Context& context, const Arguments& args) override;

  // statistics.cpp
  Document collection_stats(Context& context, const Arguments& args) override;
  Document database_stats(Context& context, const Arguments& args) override;
  std::vector<Document> list_databases(Context& context) override;

 private:
  Engine& engine_;
};

}  // namespace ostraca::shard
