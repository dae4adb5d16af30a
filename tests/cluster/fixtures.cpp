#include "tests/cluster/fixtures.h"

#include <catch2/catch_test_case_info.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>

#include "proto/fields.h"

namespace ostraca::test {
namespace {

template <class Kind>
struct Shared {
  std::unique_ptr<Kind> deployment;
  bool used_by_this_case = false;

  void end_case(bool failed) {
    if (std::exchange(used_by_this_case, false) && failed && deployment) {
      deployment->show_logs();
      deployment.reset();
    }
  }
};

Shared<Single> the_single;
Shared<ReplicaSet> the_set;
Shared<Cluster> the_cluster;

class SharedDeployments : public Catch::EventListenerBase {
 public:
  using EventListenerBase::EventListenerBase;

  void testCaseEnded(const Catch::TestCaseStats& stats) override {
    const bool failed = !stats.totals.assertions.allOk();
    the_single.end_case(failed);
    the_set.end_case(failed);
    the_cluster.end_case(failed);
  }

  void testRunEnded(const Catch::TestRunStats&) override {
    the_single.deployment.reset();
    the_set.deployment.reset();
    the_cluster.deployment.reset();
  }
};

void revive(Deployment& deployment) {
  for (Server* server : deployment.servers()) {
    if (server->running() && !server->responsive()) server->thaw();
  }
  deployment.start_all();
}

std::string namespace_of(const std::string& database) { return database + "." + kCollection; }

}  // namespace

CATCH_REGISTER_LISTENER(SharedDeployments)

Single& shared_single() {
  the_single.used_by_this_case = true;
  if (!the_single.deployment) the_single.deployment = std::make_unique<Single>(with_fail_points());
  revive(*the_single.deployment);
  return *the_single.deployment;
}

ReplicaSet& shared_set() {
  the_set.used_by_this_case = true;
  if (!the_set.deployment) {
    the_set.deployment = std::make_unique<ReplicaSet>(3);
    tag_members(*the_set.deployment);
  }
  heal(*the_set.deployment);
  return *the_set.deployment;
}

Cluster& shared_cluster() {
  the_cluster.used_by_this_case = true;
  if (!the_cluster.deployment) {
    the_cluster.deployment = std::make_unique<Cluster>(
        Cluster::Shape{.shards = 2, .members = 3, .config_members = 3, .routers = 2},
        with_fail_points());
    the_cluster.deployment->router().client().admin(Document{{"balancerStop", 1}});
  }
  heal(*the_cluster.deployment);
  return *the_cluster.deployment;
}

void heal(ReplicaSet& set) {
  revive(set);
  set.wait_until_ready();
  // A primary that was frozen claims the title until it hears of its successor.
  poll_until("the members of " + set.name() + " to agree on a primary", [&] {
    const std::string primary = set.primary().address();
    for (const Server* member : set.servers()) {
      const Document hello = member->client().admin(Document{{"hello", 1}});
      if (!hello["primary"].identical(primary)) return false;
    }
    return true;
  });
}

void heal(Cluster& cluster) {
  revive(cluster);
  heal(cluster.config());
  heal(cluster.shard(0));
  heal(cluster.shard(1));
}

Document try_reconfigure(ReplicaSet& set, const Array& members, DocumentView settings) {
  Client primary = set.primary().client();
  const Document current = primary.admin(Document{{"replSetGetConfig", 1}});
  const Fields old(Fields(current, "reply").document("config"), "config");
  const Document config{{"_id", set.name()},
                        {"version", Value::narrowest(old.integer("version") + 1)},
                        {"members", members},
                        {"settings", settings}};
  return primary.try_run("admin", Document{{"replSetReconfig", config}});
}

void reconfigure(ReplicaSet& set, const Array& members, DocumentView settings) {
  poll_until("the new configuration of " + set.name(), [&] {
    require_ok(try_reconfigure(set, members, settings));
    return true;
  });
}

void tag_members(ReplicaSet& set) {
  Builder members;
  int count = 0;
  for (const Server* member : set.servers()) {
    const Document tags{{"member", member->address()}};
    members.push(Document{{"_id", count++}, {"host", member->address()}, {"tags", tags}});
  }
  const Document modes{{"everyMember", Document{{"member", count}}}};
  reconfigure(set, members.finish_array(), Document{{"getLastErrorModes", modes}});
  for (const Server* member : set.servers()) {
    poll_until(member->address() + " to report its tags",
               [&] { return member->client().admin(Document{{"hello", 1}}).has("tags"); });
  }
}

std::string new_database() {
  static int count = 0;
  return fmt::format("case{}", ++count);
}

void shard_at_zero(Client& router, const std::string& database) {
  const std::string name = namespace_of(database);
  router.admin(Document{{"enableSharding", database}, {"primaryShard", "shard0"}});
  router.admin(Document{{"shardCollection", name}, {"key", Document{{"_id", 1}}}});
  router.admin(Document{{"split", name}, {"middle", Document{{"_id", 0}}}});
  move_upper_chunk(router, database, "shard1");
}

void move_upper_chunk(Client& router, const std::string& database, const std::string& to) {
  router.admin(
      Document{{"moveChunk", namespace_of(database)}, {"find", Document{{"_id", 0}}}, {"to", to}});
}

std::string upper_chunk_owner(Client& router, const std::string& database) {
  const Document collection = router.collection("config", "collections")
                                  .find_one(Document{{"_id", namespace_of(database)}})
                                  .value();
  const Document chunk =
      router.collection("config", "chunks")
          .find_one(Document{{"uuid", collection["uuid"]}, {"min", Document{{"_id", 0}}}})
          .value();
  return std::string(Fields(chunk, "chunk").string("shard"));
}

void insert_range(Collection& collection, int first, int last, DocumentView fields) {
  std::vector<Document> documents;
  for (int id = first; id < last; ++id) {
    documents.push_back(with_fields(Document{{"_id", id}}, fields));
  }
  collection.insert_many(documents);
}

Programs with_fail_points() {
  Programs programs = Programs::under_test();
  programs.flags_of_next = [] { return Flags{"--setParameter", "enableTestCommands=1"}; };
  return programs;
}

void set_fail_point(const Server& server, std::string_view name, const std::string& mode_and_data) {
  server.client().admin(
      with_fields(Document{{"configureFailPoint", name}}, parse_json(mode_and_data)));
}

ErrorCode thrown_code(FunctionRef<void()> action) {
  try {
    action();
    return ErrorCode::kOk;
  } catch (const Error& error) {
    return error.code();
  }
}

ErrorCode reply_code(DocumentView reply) {
  const Fields fields(reply, "reply");
  if (!reply["ok"].truthy()) return Error::from_reply(reply).code();
  const std::vector<DocumentView> write_errors = fields.documents("writeErrors");
  if (!write_errors.empty()) return Error::from_reply(write_errors.front()).code();
  if (!fields.has("writeConcernError")) return ErrorCode::kOk;
  return Error::from_reply(fields.document("writeConcernError")).code();
}

Document with_fields(DocumentView document, DocumentView more) {
  return Builder().add_all(document).add_all(more).finish();
}

}  // namespace ostraca::test
