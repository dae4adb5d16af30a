#include "shard/commands/data_service.h"

#include "server/commands/view_reading.h"
#include "shard/commands/capping.h"
#include "shard/commands/definitions.h"
#include "shard/commands/maintenance.h"
#include "shard/commands/reads.h"
#include "shard/commands/statistics.h"
#include "shard/commands/writes.h"

namespace ostraca::shard {
namespace {

class LocalData final : public DataService {
 public:
  explicit LocalData(Engine& engine) : engine_(engine) {}

  void open(Context& context, Query& query) override {
    open_through_view(context, query, [&](Query& read) { shard::open(engine_, context, read); });
  }
  Document explain(Context& context, const Arguments& args, Query& query,
                   query::Verbosity verbosity) override {
    return shard::explain(engine_, context, args, query, verbosity);
  }
  WriteResult write(Context& context, const Arguments&, const WriteRequest& request) override {
    return shard::write(engine_, context, request);
  }

  Document create_collection(Context& context, const Arguments& args) override {
    return shard::create_collection(engine_, context, args);
  }
  Document modify_collection(Context& context, const Arguments& args) override {
    return shard::modify_collection(engine_, context, args);
  }
  Document drop_collection(Context& context, const Arguments& args) override {
    return shard::drop_collection(engine_, context, args);
  }
  Document rename_collection(Context& context, const Arguments& args) override {
    return shard::rename_collection(engine_, context, args);
  }
  Document convert_to_capped(Context& context, const Arguments& args) override {
    return shard::convert_to_capped(engine_, context, args);
  }
  Document clone_as_capped(Context& context, const Arguments& args) override {
    return shard::clone_as_capped(engine_, context, args);
  }
  Document compact(Context& context, const Arguments& args) override {
    return shard::compact(engine_, context, args);
  }
  Document validate(Context& context, const Arguments& args) override {
    return shard::validate(engine_, context, args);
  }
  Document drop_database(Context& context, const Arguments& args) override {
    return shard::drop_database(engine_, context, args);
  }
  Document create_indexes(Context& context, const Arguments& args) override {
    return shard::create_indexes(engine_, context, args);
  }
  Document drop_indexes(Context& context, const Arguments& args) override {
    return shard::drop_indexes(engine_, context, args);
  }
  Document collection_stats(Context& context, const Arguments& args) override {
    return shard::collection_stats(engine_, context, args);
  }
  Document database_stats(Context& context, const Arguments& args) override {
    return shard::database_stats(engine_, context, args);
  }

  std::vector<Document> list_databases(Context& context) override {
    return shard::list_databases(engine_, context);
  }
  std::vector<Document> list_collections(Context& context, const Arguments& args) override {
    return shard::list_collections(engine_, context, args);
  }
  std::vector<Document> list_indexes(Context& context, const Arguments& args) override {
    return shard::list_indexes(engine_, context, args);
  }

 private:
  Engine& engine_;
};

}  // namespace

std::unique_ptr<DataService> make_data_service(Engine& engine) {
  return std::make_unique<LocalData>(engine);
}

}  // namespace ostraca::shard
