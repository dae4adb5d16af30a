#include <memory>

#include "proto/json.h"
#include "tests/load/soak.h"

namespace ostraca::test {
namespace {

using Step = Pacer::Step;

constexpr int kProfiles = 2000;
constexpr int kProfileBytes = 12 * kKibibyte;
constexpr int kAccounts = 1000;
constexpr int kQueuedJobs = 200;
constexpr int kKeptOrders = 500;
constexpr int kSensors = 20;
constexpr int kNomads = 500;

void run(Client& client, std::string_view json) { client.run(kDatabase, parse_json(json)); }

std::string full_name(std::string_view collection) {
  return fmt::format("{}.{}", kDatabase, collection);
}

Collection open(Client& client, const std::string& name) {
  return client.collection(kDatabase, name);
}

void shard(Client& client, const std::string& full, Value order = "hashed") {
  client.admin(Document{{"shardCollection", full}, {"key", Document{{"_id", order}}}});
}

Document any_id(int count) { return {{"_id", random_below(count)}}; }

Document increase(std::string_view field, int amount) {
  return {{"$inc", Document{{field, amount}}}};
}

// Large enough that write buffers are flushed and files compacted many times in a run.
Step rewrite_profiles(Client& client, const Server&) {
  shard(client, full_name("profiles"));
  insert_noise(open(client, "profiles"), 0, kProfiles, kProfileBytes);
  run(client, R"({"createIndexes": "profiles", "indexes": [{"key": {"key": 1}, "name": "key"}]})");
  return [](Client& own, int round) {
    const Document fields{{"key", round}, {"noise", noise(kProfileBytes)}};
    open(own, "profiles").update_one(any_id(kProfiles), Document{{"$set", fields}});
  };
}

Step read_profiles(Client&, const Server&) {
  return [](Client& own, int round) {
    own.collection(kDatabase, "profiles",
                   round % 2 == 0 ? ReadPreference::kPrimary : ReadPreference::kSecondary)
        .find_one(any_id(kProfiles));
  };
}

Step scatter_query(Client&, const Server&) {
  return [](Client& own, int) {
    open(own, "profiles").find({}, parse_json(R"({"sort": {"key": -1}, "limit": 3})"));
  };
}

Step transfer(Client& client, const Server&) {
  shard(client, full_name("accounts"));
  insert_noise(open(client, "accounts"), 0, kAccounts, 1);
  return [](Client& own, int round) {
    Session session = own.start_session();
    session.start_transaction();
    for (const int amount : {1, -1}) {
      open(own, "accounts")
          .update_one(any_id(kAccounts), increase("balance", amount), session.options());
    }
    round % 5 == 0 ? session.abort_transaction() : session.commit_transaction();
  };
}

Step expire_tokens(Client& client, const Server&) {
  shard(client, full_name("tokens"));
  run(client, R"({"createIndexes": "tokens", "indexes": [
                   {"key": {"at": 1}, "name": "at", "expireAfterSeconds": 20}]})");
  return [](Client& own, int) {
    open(own, "tokens").insert_one(Document{{"at", Date::now()}, {"noise", noise(kKibibyte)}});
  };
}

Step push_and_pop(Client& client, const Server&) {
  insert_noise(open(client, "jobs"), -kQueuedJobs, 0, kKibibyte);
  return [](Client& own, int round) {
    insert_noise(open(own, "jobs"), round, round + 1, kKibibyte);
    open(own, "jobs").find_and_modify({}, parse_json(R"({"sort": {"_id": 1}, "remove": true})"));
  };
}

// Sensors are replaced as time goes on, so whole series expire too.
Step measure(Client& client, const Server&) {
  run(client, R"({"create": "readings", "expireAfterSeconds": 30,
                  "timeseries": {"timeField": "at", "metaField": "sensor",
                                 "bucketMaxSpanSeconds": 30, "bucketRoundingSeconds": 30}})");
  return [](Client& own, int round) {
    std::vector<Document> readings;
    for (int sensor = round / 10; sensor < round / 10 + kSensors; ++sensor) {
      readings.push_back({{"at", Date::now()}, {"sensor", sensor}, {"value", random_below(1000)}});
    }
    open(own, "readings").insert_many(readings);
    open(own, "readings").count(Document{{"sensor", round / 10}});
  };
}

Step keep_view(Client& client, const Server&) {
  shard(client, full_name("orders"));
  run(client, R"({"create": "sales", "viewOn": "orders", "materialized": true, "pipeline": [
      {"$group": {"_id": "$day", "sum": {"$sum": "$price"}, "most": {"$max": "$price"}}}]})");
  return [](Client& own, int round) {
    Collection orders = open(own, "orders");
    orders.insert_one(Document{{"_id", round}, {"day", round / 50}, {"price", random_below(100)}});
    orders.delete_one(Document{{"_id", round - kKeptOrders}});
    open(own, "sales").find();
  };
}

// Each stream is read for a while, and then left for the server to time out.
Step follow_changes(Client&, const Server&) {
  constexpr int kReadsOfAStream = 20;
  struct Stream {
    Session session;
    std::int64_t id = 0;
  };
  return [stream = std::optional<Stream>()](Client& own, int round) mutable {
    if (round % kReadsOfAStream == 0) stream.emplace(own.start_session());
    const Document command =
        stream->id == 0
            ? parse_json(R"({"aggregate": "tokens", "cursor": {},
                             "pipeline": [{"$changeStream": {}}]})")
            : Document{{"getMore", stream->id}, {"collection", "tokens"}, {"maxTimeMS", 1}};
    const Document reply =
        own.run(kDatabase, command, ReadPreference::kPrimary, stream->session.options());
    stream->id = reply["cursor"].as_document()["id"].to_long();
  };
}

Step abandon_cursor(Client&, const Server&) {
  return [](Client& own, int) { run(own, R"({"find": "profiles", "batchSize": 2})"); };
}

// A new connection and a new session.
Step visit(Client&, const Server& router) {
  return [&router](Client&, int round) {
    Client visitor = router.client();
    open(visitor, "visits")
        .update_one(Document{{"_id", round % 10}}, increase("count", 1),
                    Document{{"upsert", true}});
  };
}

// Under names that are never used again.
Step come_and_go(Client&, const Server&) {
  return [](Client& own, int round) {
    const std::string database = round % 2 == 0 ? kDatabase : fmt::format("tenant{}", round);
    const std::string name = fmt::format("scratch{}", round);
    if (round % 4 < 2) shard(own, fmt::format("{}.{}", database, name));
    insert_noise(own.collection(database, name), 0, 20, kKibibyte);
    const Document index{{"key", Document{{"key", 1}}}, {"name", "key"}};
    own.run(database, Document{{"createIndexes", name}, {"indexes", Array{index}}});
    own.collection(database, name).find_one(Document{{"key", 0}});
    own.run(database, Document{{"dropIndexes", name}, {"index", "key"}});
    own.run(database,
            database == kDatabase ? Document{{"drop", name}} : Document{{"dropDatabase", 1}});
  };
}

Step move_chunk(Client& client, const Server&) {
  shard(client, full_name("nomads"), 1);
  insert_noise(open(client, "nomads"), 0, kNomads, kKibibyte);
  return [](Client& own, int round) {
    own.admin(Document{{"moveChunk", full_name("nomads")},
                       {"find", Document{{"_id", 0}}},
                       {"to", round % 2 == 0 ? "shard1" : "shard0"}});
    const std::int64_t count = open(own, "nomads").count();
    if (count != kNomads) fail(ErrorCode::kInternalError, "{} of {} are there", count, kNomads);
  };
}

constexpr Activity kActivities[] = {
    {"update", 50, rewrite_profiles},
    {"point read", 40, read_profiles},
    {"sorted read", 4, scatter_query},
    {"transaction", 5, transfer},
    {"insert with TTL", 10, expire_tokens},
    {"queue", 10, push_and_pop},
    {"time series", 3, measure},
    {"view", 4, keep_view},
    {"change stream", 2, follow_changes},
    {"abandoned cursor", 0.5, abandon_cursor},
    {"new connection", 2, visit},
    {"create and drop", 0.5, come_and_go},
    {"chunk move", 0.1, move_chunk},
};

}  // namespace

std::span<const Activity> soak_activities() { return kActivities; }

}  // namespace ostraca::test
