// Whatever happens to a document whose arrays are in segments, it answers as one that is whole.
#include <catch2/generators/catch_generators.hpp>
#include <cctype>
#include <random>

#include "tests/cluster/change_stream.h"

namespace ostraca::test {
namespace {

constexpr int kDocuments = 4;  // Their k is from -2 to 1.
constexpr int kSteps = 160;
constexpr int kStepsBetweenUpsets = 40;

// Each capital letter is replaced: A by an array's path, E by an element, M by many, P by a
// position, S by one that may count from the end, and N by a small number.
constexpr std::string_view kUpdates[] = {
    R"({"$push": {"A": E}})",
    R"({"$push": {"A": E}, "$inc": {"n": 1}, "$max": {"most": P}, "$setOnInsert": {"tag": 1}})",
    R"({"$push": {"a": E, "d.b": E}, "$set": {"d.x": P}})",
    R"({"$push": {"A": E}, "$set": {"tag": N}})",
    R"({"$push": {"A": {"$each": M}}})",
    R"({"$push": {"A": {"$each": M}}, "$inc": {"n": 1}})",
    R"({"$push": {"A": {"$each": [E, E, E]}}})",
    R"({"$push": {"A": {"$each": []}}})",
    R"({"$push": {"A": {"$each": [E], "$position": S}}})",
    R"({"$push": {"A": {"$each": [E], "$slice": S}}})",
    R"({"$push": {"A": {"$each": [E], "$sort": {"v": 1}}}})",
    R"({"$addToSet": {"A": {"$each": M}}})",
    R"({"$pop": {"A": 1}})",
    R"({"$pop": {"A": -1}})",
    R"({"$pull": {"A": {"v": N}}})",
    R"({"$pullAll": {"A": [N, null]}})",
    R"({"$set": {"A.P": E}})",
    R"({"$set": {"A.P": M}})",
    R"({"$unset": {"A.P": 1}})",
    R"({"$set": {"A.$[e].pad": ""}})",
    R"({"$set": {"A.$[e].v": N}})",
    R"({"$set": {"A": M}})",
    R"({"$set": {"tag": N}, "$unset": {"d.x": 1}})",
    R"({"$rename": {"a": "c"}})",
    R"({"$rename": {"c": "d.b"}})",
    R"({"$unset": {"A": 1}})",
    R"([{"$set": {"A": {"$concatArrays": [{"$ifNull": ["$A", []]}, [E]]}}}])",
    R"([{"$set": {"a": {"$slice": ["$a", P]}, "n": N}}])",
    R"([{"$replaceWith": {"_id": "$_id", "k": "$k", "d": {"b": M}, "a": "$a"}}])",
};

constexpr std::string_view kProjections[] = {
    R"({})",
    R"({"A": 0})",
    R"({"d": 0})",
    R"({"n": 1, "d.x": 1})",
    R"({"A.v": 1})",
    R"({"A": {"$slice": S}})",
    R"({"A": {"$slice": -N}, "n": 1})",
    R"({"A": {"$slice": [S, 7]}})",
    R"({"a": {"$slice": [S, 400]}, "d": {"$slice": 1}})",
    R"({"a": {"$elemMatch": {"v": N}}})",
    R"({"first": {"$first": "$A"}, "at": {"$arrayElemAt": ["$a", S]}})",
    R"({"last": {"$last": "$a"}, "size": {"$size": {"$ifNull": ["$c", []]}}, "a": {"$slice": 2}})",
};

constexpr std::string_view kFilters[] = {
    R"({})",
    R"({"a.v": N})",
    R"({"d.b": {"$elemMatch": {"v": {"$gt": N}}}})",
    R"({"A.P": {"$exists": true}})",
    R"({"a.0": {"$exists": true}, "$expr": {"$gt": [{"$last": "$a"}, N]}})",
    R"({"$jsonSchema": {"required": ["c"], "properties": {"a": {"bsonType": "array"}}}})",
};

constexpr std::string_view kStages[] = {
    R"({"$project": {"size": {"$size": "$a"}, "some": {"$slice": ["$a", S, 3]}}})",
    R"({"$set": {"a": {"$slice": ["$a", S]}}}, {"$unset": "d.b"})",
    R"({"$set": {"size": {"$size": "$a"}}}, {"$unset": ["a", "c"]})",
    R"({"$unset": "A"}, {"$set": {"copy": "$d"}})",
    R"({"$set": {"copy": "$A"}}, {"$unset": "A"})",
    R"({"$sort": {"a.v": -1, "k": 1}}, {"$project": {"a": 0}})",
    R"({"$unwind": "$A"}, {"$group": {"_id": null, "sum": {"$sum": "$A.v"}, "n": {"$sum": 1}}})",
};

constexpr std::string_view kIndexes[] = {
    R"({"key": {"a.v": 1}, "name": "inner"})",
    R"({"key": {"tag": 1, "d.b.v": 1}, "name": "compound", "sparse": true})",
    R"({"key": {"c": 1}, "name": "partial", "partialFilterExpression": {"tag": {"$gt": 4}}})",
    R"({"key": {"c.3": 1}, "name": "position"})",
    R"({"key": {"n": 1}, "name": "apart"})",
};

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  int below(int limit) { return static_cast<int>(random_() % limit); }

  std::string one_of(std::span<const std::string_view> patterns) {
    return expand(patterns[random_() % patterns.size()]);
  }

  std::string expand(std::string_view pattern) {
    constexpr std::string_view kPaths[] = {"a", "a", "d.b", "c"};
    const std::string_view path = kPaths[below(std::size(kPaths))];
    std::string text;
    for (const char letter : pattern) {
      if (!text.empty() && std::isalpha(text.back()) != 0) {
        text += letter;
        continue;
      }
      switch (letter) {
        case 'A': text += path; break;
        case 'E': text += element(); break;
        case 'M': text += many(); break;
        case 'P': text += std::to_string(below(300)); break;
        case 'S': text += std::to_string(below(600) - 300); break;
        case 'N': text += std::to_string(below(10)); break;
        default: text += letter;
      }
    }
    return text;
  }

 private:
  std::string element() {
    if (below(10) == 0) return std::to_string(below(10));
    const int padding = below(100) == 0 ? below(12'000) : below(200);
    return fmt::format(R"({{"v": {}, "pad": "{:x<{}}"}})", below(10), "", padding);
  }

  std::string many() {
    std::string text = "[" + element();
    for (int count = below(2) == 0 ? below(20) : below(200); count > 0; --count) {
      text += "," + element();
    }
    return text + "]";
  }

  std::mt19937 random_;
};

// An _id this long keeps a clustered collection's documents in one piece.
std::string key_fields(int k) { return fmt::format(R"("_id": "{:_<300}", "k": {})", k + 2, k); }

// What has to be the same of a reply or of a change event.
Document essence(DocumentView answer) {
  Builder out;
  out.add("code",
          static_cast<std::int32_t>(answer.has("ok") ? reply_code(answer) : ErrorCode::kOk));
  for (const char* name : {"n", "nModified", "value", "operationType", "updateDescription",
                           "fullDocument", "fullDocumentBeforeChange"}) {
    out.add(name, answer[name]);
  }
  if (answer.has("cursor")) out.add("rows", batch_of(answer));
  if (answer.has("documentKey")) out.add("id", answer["documentKey"].as_document()["_id"]);
  return out.finish();
}

class Twins {
 public:
  Twins(Client& subject, unsigned seed) : subject_(subject), generator_(seed) {
    plain_.run(plain_database_, parse_json(R"({"create": "c",
        "clusteredIndex": {"key": {"_id": 1}, "unique": true}})"));
    subject_.run(database, Document{{"create", kCollection}});
  }

  // `upset` is given the number of its call.
  void live(FunctionRef<void(int)> upset) {
    ChangeStream events(subject_, {database, kCollection, kStreamOptions});
    ChangeStream plain_events(plain_, {plain_database_, kCollection, kStreamOptions});
    for (int step = 1; step <= kSteps; ++step) {
      CAPTURE(step);
      if (step % 10 == 0) define(step);
      if (generator_.below(10) == 0) {
        transact();
      } else {
        ask(write());
      }
      ask(read());
      if (step % kStepsBetweenUpsets != 0) continue;
      compare_events(events, plain_events);
      upset(step / kStepsBetweenUpsets);
      compare_state();
    }
  }

  const std::string database = new_database();

 private:
  static constexpr const char* kStreamOptions =
      R"({"fullDocument": "whenAvailable", "fullDocumentBeforeChange": "whenAvailable"})";

  void ask(const std::string& json, const Session* session = nullptr) {
    INFO(json.substr(0, 1500));
    const Document command = parse_json(json);
    const Document options = session != nullptr ? session->options() : Document();
    const Document got = essence(subject_.try_run(database, command, {}, options));
    const Document expected = essence(plain_.try_run(plain_database_, command));
    INFO(describe(got) << "\nis not\n" << describe(expected));
    REQUIRE((got.bytes() == expected.bytes()));
  }

  std::string any_key() { return key_fields(generator_.below(kDocuments) - 2); }

  std::string write() {
    const std::string key = any_key();
    if (generator_.below(40) == 0) {
      return fmt::format(R"({{"delete": "c", "deletes": [{{"q": {{{}}}, "limit": 1}}]}})", key);
    }
    if (generator_.below(10) == 0) {
      return update(key, fmt::format("{{{}, {}}}", key, generator_.expand(kFields)), "");
    }
    // Most writes are pushes, so that arrays grow.
    const std::string change = generator_.one_of(
        generator_.below(2) == 0 ? std::span(kUpdates).first(7) : std::span(kUpdates));
    const std::string filters =
        change.find("$[e]") == std::string::npos
            ? ""
            : generator_.expand(R"(, "arrayFilters": [{"e.v": {"$lt": N}}])");
    if (generator_.below(4) != 0) return update(key, change, filters);
    return fmt::format(R"({{"findAndModify": "c", "query": {{{}}}, "update": {}, "new": {},
        "fields": {}, "upsert": true{}}})",
                       key, change, generator_.below(2) == 0, generator_.one_of(kProjections),
                       filters);
  }

  static constexpr std::string_view kFields = R"("a": M, "n": 0, "d": {"b": M, "x": 1})";

  static std::string update(const std::string& key, const std::string& change,
                            const std::string& filters) {
    return fmt::format(
        R"({{"update": "c", "updates": [{{"q": {{{}}}, "u": {}, "upsert": true{}}}]}})", key,
        change, filters);
  }

  std::string read() {
    if (generator_.below(3) == 0) {
      return fmt::format(R"({{"aggregate": "c", "cursor": {{}}, "pipeline": [
          {{"$match": {{"a.0": {{"$exists": true}}}}}}, {{"$sort": {{"k": 1}}}}, {}]}})",
                         generator_.one_of(kStages));
    }
    const std::string filter =
        generator_.below(2) == 0 ? "{" + any_key() + "}" : generator_.one_of(kFilters);
    return fmt::format(R"({{"find": "c", "filter": {}, "projection": {}, "sort": {{"k": 1}}}})",
                       filter, generator_.one_of(kProjections));
  }

  // Its writes cannot fail, so the twin needs no transaction.
  void transact() {
    Session session = subject_.start_session();
    session.start_transaction();
    const std::string key = any_key();
    ask(update(key, generator_.expand(R"({"$set": {"a": M}})"), ""), &session);
    for (int count = 0; count < 3; ++count) {
      ask(update(key, generator_.expand(R"({"$push": {"a": {"$each": M}}})"), ""), &session);
      ask(fmt::format(R"({{"find": "c", "filter": {{{}}}, "projection": {}}})", key,
                      generator_.expand(R"({"a": {"$slice": S}})")),
          &session);
    }
    session.commit_transaction();
  }

  void define(int step) {
    const bool keeps_images = step % 80 == 70;
    const Document change{{"collMod", kCollection},
                          {"changeStreamPreAndPostImages", Document{{"enabled", keeps_images}}}};
    const Document index = parse_json(generator_.one_of(kIndexes));
    for (const Document& command :
         {change, Document{{"createIndexes", kCollection}, {"indexes", Array{index}}}}) {
      subject_.run(database, command);
      plain_.run(plain_database_, command);
    }
  }

  void compare_events(ChangeStream& events, ChangeStream& plain_events) {
    const std::string last = key_fields(kDocuments);
    ask(fmt::format(R"({{"insert": "c", "documents": [{{{}}}]}})", last));
    ask(fmt::format(R"({{"delete": "c", "deletes": [{{"q": {{{}}}, "limit": 1}}]}})", last));
    const Document key = parse_json("{" + last + "}");
    for (int at_end = 0; at_end < 2;) {
      const Document got = essence(events.next());
      const Document expected = essence(plain_events.next());
      INFO(describe(got) << "\nis not\n" << describe(expected));
      REQUIRE((got.bytes() == expected.bytes()));
      at_end += got["id"].identical(key["_id"]) ? 1 : 0;
    }
  }

  void compare_state() {
    ask(R"({"find": "c", "sort": {"k": 1}})");
    const Document validation = subject_.run(database, Document{{"validate", kCollection}});
    INFO(to_json(validation));
    REQUIRE(validation["valid"].truthy());
    const Document stats{{"collStats", kCollection}};
    const Document plain_stats = plain_.run(plain_database_, stats);
    CHECK(subject_.run(database, stats)["size"].to_long() == plain_stats["size"].to_long());
  }

  Client& subject_;
  Client plain_ = shared_single().client();
  const std::string plain_database_ = new_database();
  Generator generator_;
};

TEST_CASE("a long array answers as a plain list does, across restarts", "[long-array]") {
  const unsigned seed = GENERATE(1, 2, 3);
  CAPTURE(seed);
  Single single;
  Client client = single.client();
  Twins(client, seed).live([&](int count) {
    count % 2 == 0 ? single.server().stop() : single.server().kill();
    single.server().start();
    // The driver finds its connections broken, and makes new ones.
    while (thrown_code([&] { client.admin(Document{{"ping", 1}}); }) != ErrorCode::kOk) {
    }
  });
}

TEST_CASE("a long array answers as a plain list does, across migrations", "[long-array]") {
  const unsigned seed = GENERATE(4, 5);
  CAPTURE(seed);
  Client router = shared_cluster().router().client();
  Twins twins(router, seed);
  const std::string ns = twins.database + ".c";
  router.admin(Document{{"shardCollection", ns}, {"key", Document{{"k", 1}}}});
  router.admin(Document{{"split", ns}, {"middle", Document{{"k", 0}}}});
  twins.live([&](int count) {
    if (count == kSteps / kStepsBetweenUpsets) {
      router.admin(Document{{"reshardCollection", ns}, {"key", Document{{"_id", "hashed"}}}});
      return;
    }
    router.admin(Document{{"moveChunk", ns},
                          {"find", Document{{"k", 0}}},
                          {"to", fmt::format("shard{}", count % 2)},
                          {"_waitForDelete", true}});
  });
}

}  // namespace
}  // namespace ostraca::test
