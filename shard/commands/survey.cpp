#include "shard/commands/survey.h"

#include "server/cluster/survey_messages.h"
#include "server/monitoring/monitoring.h"
#include "shard/replication/replica.h"
#include "shard/storage/store.h"

namespace ostraca::shard {
namespace {

using cluster::SurveyCollections;

Document describe_storage(const Engine& engine) {
  std::int64_t documents = 0;
  std::int64_t bytes = 0;
  for (const CatalogEntry& entry : engine.catalog().list()) {
    if (is_internal_database(entry.collection->name.database())) continue;
    documents += entry.collection->totals->documents;
    bytes += entry.collection->totals->bytes;
  }
  Builder out;
  out.add("documents", documents).add("dataBytes", bytes);
  return out.add_all(engine.store().statistics()).finish();
}

bool is_listed(const CatalogEntry& entry, const SurveyCollections& request) {
  const Namespace& name = entry.collection->name;
  if (!request.matches(name.full())) return false;
  if (entry.tracked()) return true;
  return !request.tracked_only && !is_internal_database(name.database()) &&
         !is_name_of_copy(name) && name.collection() != kViewsCollection;
}

Document run_survey_collections(Engine& engine, Context&, const Arguments& args) {
  const auto request = SurveyCollections::decode(args.all());
  std::int64_t untracked = 0;
  std::int64_t listed = 0;
  Builder out;
  out.open_array("collections");
  for (const CatalogEntry& entry : engine.catalog().list()) {
    net::cooperate();
    if (!is_listed(entry, request)) continue;
    if (!entry.tracked()) ++untracked;
    const Collection& collection = *entry.collection;
    if (collection.name.full() <= request.after || ++listed > SurveyCollections::kPageSize)
      continue;
    out.push(Document{{"ns", collection.name.full()},
                      {"documents", collection.totals->documents.load()},
                      {"bytes", collection.totals->bytes.load()}});
  }
  return out.close().add("total", untracked).finish();
}

constexpr Command<Engine> kCommands[] = {
    {SurveyCollections::kName,
     "Gives the sizes of some collections.",
     {Action::kInternal, Scope::kCluster},
     Access::kNone,
     kAnyFields,
     run_survey_collections},
};

}  // namespace

void add_surveys(Server& server, Engine& engine) {
  std::vector<Monitoring::Section>& sections = server.monitoring().sections;
  sections.push_back({"replication", [&engine] { return engine.replica().progress(); }});
  sections.push_back({"storage", [&engine] { return describe_storage(engine); }});
  if (server.options().program == Program::kShard) server.commands().add(kCommands, engine);
}

}  // namespace ostraca::shard
