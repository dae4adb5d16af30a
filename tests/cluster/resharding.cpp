#include "tests/cluster/resharding.h"

#include <set>

namespace ostraca::test {

ReshardingFixture::ReshardingFixture() {
  router.admin(Document{{"enableSharding", database}, {"primaryShard", "shard0"}});
}

Document ReshardingFixture::command(std::string_view name, std::string_view fields) const {
  return with_fields(Document{{name, name == "movePrimary" ? database : ns}}, parse_json(fields));
}

ErrorCode ReshardingFixture::try_admin(std::string_view name, std::string_view fields) {
  return reply_code(router.try_run("admin", command(name, fields)));
}

void ReshardingFixture::admin(std::string_view name, std::string_view fields) {
  router.admin(command(name, fields));
}

std::future<ErrorCode> ReshardingFixture::start(Document command) const {
  return std::async(std::launch::async, [uri = cluster.uri(), command = std::move(command)] {
    return reply_code(Client(uri).try_run("admin", command));
  });
}

void ReshardingFixture::create_index(std::string_view spec) {
  router.run(database,
             Document{{"createIndexes", kCollection}, {"indexes", Array{parse_json(spec)}}});
}

Document ReshardingFixture::catalog_entry() {
  return router.collection("config", "collections")
      .find_one(Document{{"_id", ns}})
      .value_or(Document());
}

std::int64_t ReshardingFixture::count_on(int shard, const std::string& name) {
  return cluster.shard(shard)
      .primary()
      .client()
      .run(database, Document{{"count", name}})["n"]
      .to_long();
}

std::string ReshardingFixture::inconsistencies() {
  const Document check = parse_json(
      R"({"checkMetadataConsistency": 1, "checkIndexes": true, "cursor": {"batchSize": 1}})");
  std::set<std::string> types;
  for (const Document& found : router.drain(database, check))
    types.emplace(found["type"].as_string());
  std::string listed;
  for (const std::string& type : types) listed += (listed.empty() ? "" : " ") + type;
  return listed;
}

void ReshardingFixture::check_tidy() {
  CHECK(inconsistencies().empty());
  const Array stray_chunks{
      parse_json(
          R"({"$lookup": {"from": "collections", "localField": "uuid", "foreignField": "uuid", "as": "of"}})"),
      parse_json(R"({"$match": {"of": []}})")};
  CHECK(router.collection("config", "chunks").aggregate(stray_chunks).empty());
}

Pause::Pause(Cluster& cluster, std::string phase)
    : server_(cluster.config().primary()),
      phase_(std::move(phase)),
      earlier_hits_(configure("alwaysOn")) {}

Pause::~Pause() {
  thrown_code([this] { end(); });
}

void Pause::await_arrival() {
  poll_until("the phase " + phase_, [this] { return configure("alwaysOn") > earlier_hits_; });
}

void Pause::end() {
  if (server_.running()) configure("off");
}

std::int64_t Pause::configure(const char* mode) {
  const Document command{{"configureFailPoint", "pauseResharding"},
                         {"mode", mode},
                         {"data", Document{{"phase", phase_}}}};
  return server_.client().admin(command)["count"].to_long();
}

}  // namespace ostraca::test
