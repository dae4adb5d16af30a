// Materialized views against the plain view with the same pipeline, in one snapshot.
//
// sales: {_id, slot, product, amount}. The view `kept` is always materialized, and `rebuilt` is
// converted back and forth.
#include "proto/json.h"
#include "tests/faults/checkers/agreement.h"
#include "tests/faults/workloads/kinds.h"
#include "tests/faults/workloads/recording.h"

namespace ostraca::test {
namespace {

constexpr const char* kDatabase = "views";
constexpr int kSales = 48;
// Enough for an updateMany to change the 16 groups from which a batch writes a page of changes.
constexpr int kProducts = 24;
constexpr int kLagMillis = 500;  // For which a secondary may keep a read waiting.

struct View {
  const char* name;
  const char* twin;
  const char* definition;
};

// They differ in their $group, or they would share its rows.
constexpr View kViews[] = {
    {"kept", "keptTwin", R"({"viewOn": "sales", "pipeline": [
        {"$group": {"_id": "$product", "sales": {"$count": {}}, "total": {"$sum": "$amount"},
                    "least": {"$min": "$amount"},
                    "best": {"$topN": {"n": 2, "sortBy": {"amount": -1, "_id": 1},
                                       "output": "$_id"}}}}]})"},
    {"rebuilt", "rebuiltTwin", R"({"viewOn": "sales", "pipeline": [
        {"$match": {"amount": {"$gte": 20}}},
        {"$group": {"_id": {"$mod": ["$product", 3]}, "mean": {"$avg": "$amount"},
                    "most": {"$max": "$amount"}}}]})"},
};

Collection sales(Client& client) { return client.collection(kDatabase, "sales"); }
Document keys_of(int id) { return {{"_id", id}, {"slot", id * 7 % kSales}}; }

void sell(Client& client, int id, Random& random, DocumentView options) {
  const Document sale{{"product", below(random, kProducts)}, {"amount", below(random, 100)}};
  sales(client).update_one(keys_of(id), Document{{"$set", sale}},
                           Builder().add("upsert", true).add_all(options).finish());
}

void change_sales(Client& client, Random& random, DocumentView options) {
  const int id = below(random, kSales);
  if (one_in(random, 12)) {
    sales(client).update_many(Document{{"_id", Document{{"$gte", id}}}},
                              Document{{"$inc", Document{{"amount", 1}}}}, options);
  } else if (one_in(random, 4)) {
    sales(client).delete_one(keys_of(id), options);
  } else {
    sell(client, id, random, options);
  }
}

// All the groups, or a few, which a materialized view finds by their keys.
Document some_groups(Random& random) {
  return one_in(random, 3) ? Document{{"_id", Document{{"$lte", below(random, 3)}}}} : Document();
}

class Views final : public Workload {
 public:
  explicit Views(Run& run) : run_(run) {}

  std::vector<Subject> subjects() const override {
    return {{"sales", {"_id", "slot"}, kSales, {"amount", "product"}}};
  }

  void set_up(Client& client) override {
    Random random;
    for (int id = 0; id < kSales; id += 2) sell(client, id, random, {});
    for (const auto& [name, twin, definition] : kViews) {
      const Document fields = parse_json(definition);
      client.run(kDatabase, Builder().add("create", twin).add_all(fields).finish());
      client.run(kDatabase,
                 Builder().add("create", name).add_all(fields).add("materialized", true).finish());
    }
  }

  std::vector<Actor> actors() override {
    const Actor writer = paced(run_, [this](Client& client, Random& random) {
      attempt(run_, "views: a write", [&] { change_sales(client, random, {}); });
    });
    const Actor reader = [this](Client& client, Random& random) {
      const auto preference =
          one_in(random, 3) ? ReadPreference::kSecondaryPreferred : ReadPreference::kPrimary;
      compare_by_union(client, kViews[below(random, 2)], some_groups(random), preference);
    };
    return {writer, writer, paced(run_, reader, 2),
            paced(run_, std::bind_front(&Views::compare_in_transaction, this), 2),
            paced(run_, std::bind_front(&Views::convert, this), 100)};
  }

  void check(Client& client) override {
    for (const View& view : kViews) {
      for (const auto preference :
           {ReadPreference::kPrimary, ReadPreference::kSecondaryPreferred}) {
        insist("a last read", [&] { return compare_by_union(client, view, {}, preference); });
      }
    }
  }

 private:
  void judge(const std::string& activity, const Copy& view, const Copy& twin) {
    report(run_, activity, check_copies(view, twin));
  }

  bool compare_by_union(Client& client, const View& view, DocumentView filter,
                        ReadPreference preference) {
    const char* activity = preference == ReadPreference::kPrimary
                               ? "views: a $unionWith"
                               : "views: a secondary's $unionWith";
    const Document match{{"$match", filter}};
    const Document wrap{{"$replaceWith", Document{{"twin", "$$ROOT"}}}};
    const Document twins{{"coll", view.twin}, {"pipeline", Array{match, wrap}}};
    const auto compare = [&] {
      Copy kept{view.name};
      Copy plain{view.twin};
      for (const Document& row : client.collection(kDatabase, view.name, preference)
                                     .aggregate(Array{match, Document{{"$unionWith", twins}}},
                                                Document{{"maxTimeMS", kLagMillis}})) {
        if (row.has("twin")) {
          plain.rows.emplace_back(row["twin"].as_document());
        } else {
          kept.rows.push_back(row);
        }
      }
      judge(activity, kept, plain);
    };
    return attempt(run_, activity, compare, {ErrorCode::kMaxTimeMSExpired}).done();
  }

  // Both must show the transaction's own writes.
  void compare_in_transaction(Client& client, Random& random) {
    constexpr const char* kActivity = "views: a transaction";
    transact(run_, client, kActivity, [&](DocumentView options) {
      for (int left = below(random, 3); left > 0; --left) change_sales(client, random, options);
      const Document filter = some_groups(random);
      const auto read = [&](const char* name) {
        return Copy{name, client.collection(kDatabase, name).find(filter, options)};
      };
      const View& view = kViews[below(random, 2)];
      const Copy kept = read(view.name);
      judge(kActivity, kept, read(view.twin));
      return !one_in(random, 4);
    });
  }

  void convert(Client& client, Random&) {
    attempt(run_, "views: a rebuild", [&] {
      for (const bool materialized : {false, true}) {
        client.run(kDatabase, Document{{"collMod", "rebuilt"}, {"materialized", materialized}});
      }
    });
  }

  Run& run_;
};

}  // namespace

std::unique_ptr<Workload> make_views_workload(Run& run, Random&) {
  return std::make_unique<Views>(run);
}

}  // namespace ostraca::test
