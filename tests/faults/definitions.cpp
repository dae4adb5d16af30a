// Each of many databases lives through the same story of definitions, up to a random step or the
// first error. In the end it must be as its last acknowledged step left it, or as the failed one
// would have.
#include <algorithm>
#include <thread>

#include "tests/faults/churn.h"
#include "tests/support/machine.h"

namespace ostraca::test {
namespace {

constexpr int kDocuments = 12;

struct Story {
  std::string database;
  std::size_t acknowledged = 0;  // Steps.
  bool failed = false;           // The step after those.
};

struct Step {
  const char* name;
  void (*take)(Client& client, const std::string& database, bool sharded);
  const char* state;  // Afterwards, in the words of describe().
};

void create(Client& client, const std::string& database, bool) {
  client.run(database, Document{{"create", "first"}});
}

void shard(Client& client, const std::string& database, bool sharded) {
  if (!sharded) return;
  client.admin(
      Document{{"shardCollection", database + ".first"}, {"key", Document{{"_id", "hashed"}}}});
}

void fill(Client& client, const std::string& database, bool) {
  Session session = client.start_session();
  session.start_transaction();
  std::vector<Document> documents;
  for (int i = 0; i < kDocuments; ++i) documents.push_back(Document{{"_id", i}, {"x", i}});
  client.collection(database, "first").insert_many(documents, session.options());
  session.commit_transaction();
}

void add_index(Client& client, const std::string& database, bool) {
  const Document index{{"key", Document{{"x", 1}}}, {"name", "x"}};
  client.run(database, Document{{"createIndexes", "first"}, {"indexes", Array{index}}});
}

void rename(Client& client, const std::string& database, bool) {
  client.admin(Document{{"renameCollection", database + ".first"}, {"to", database + ".second"}});
}

void drop(Client& client, const std::string& database, bool) {
  client.run(database, Document{{"drop", "second"}});
}

void create_again(Client& client, const std::string& database, bool) {
  client.run(database, Document{{"create", "second"}});
}

void insert_again(Client& client, const std::string& database, bool) {
  client.collection(database, "second").insert_one(Document{{"_id", 0}});
}

void drop_database(Client& client, const std::string& database, bool) {
  client.run(database, Document{{"dropDatabase", 1}});
}

constexpr Step kSteps[] = {
    {"create", create, "first(0) "},
    {"shardCollection", shard, "first(0) "},
    {"a transaction", fill, "first(12) "},
    {"createIndexes", add_index, "first(12 indexed) "},
    {"renameCollection", rename, "second(12 indexed) "},
    {"drop", drop, ""},
    {"create again", create_again, "second(0) "},
    {"insert", insert_again, "second(1) "},
    {"dropDatabase", drop_database, ""},
};

std::string_view state_after(std::size_t steps) {
  return steps == 0 ? "" : kSteps[steps - 1].state;
}

std::string describe(Client& client, const std::string& database) {
  std::string state;
  for (const Document& listed : client.drain(database, Document{{"listCollections", 1}})) {
    const std::string name(listed["name"].as_string());
    const std::vector<Document> indexes = client.drain(database, Document{{"listIndexes", name}});
    const bool indexed = std::ranges::any_of(
        indexes, [](const Document& index) { return index["name"].identical("x"); });
    const Document options = indexed ? Document{{"hint", "x"}} : Document{};
    state +=
        fmt::format("{}({}{}) ", name, client.collection(database, name).find({}, options).size(),
                    indexed ? " indexed" : "");
  }
  return state;
}

class Definitions final : public Workload {
 public:
  explicit Definitions(Run& run) : run_(run) {}

  std::vector<Subject> subjects() const override { return {}; }
  void set_up(Client&) override {}

  std::vector<Actor> actors() override {
    return {[this](Client& client, Random& random) {
      while (!run_.closing()) {
        tell(stories_.emplace_back(Story{fmt::format("story{}", stories_.size())}), client, random);
      }
    }};
  }

  void check(Client& client) override {
    for (const Story& story : stories_) {
      const std::string_view expected = state_after(story.acknowledged);
      const std::string_view possible = state_after(story.acknowledged + (story.failed ? 1 : 0));
      std::string found;
      try {
        // A step whose client gave up may still be under way.
        poll_until(
            "its state",
            [&] {
              found = describe(client, story.database);
              return found == expected || found == possible;
            },
            std::chrono::seconds(story.failed ? 30 : 0));
      } catch (const Error& error) {
        run_.violation(fmt::format("{} should have '{}' or '{}', and has '{}': {}", story.database,
                                   expected, possible, found, error.what()));
      }
    }
  }

 private:
  void tell(Story& story, Client& client, Random& random) {
    const std::size_t length = 1 + random() % (std::size(kSteps) + 2);
    for (const Step& step : std::span(kSteps).first(std::min(length, std::size(kSteps)))) {
      std::this_thread::sleep_for(std::chrono::milliseconds(below(random, 150)));
      try {
        step.take(client, story.database, run_.addresses().sharded());
      } catch (const Error& error) {
        run_.count(
            fmt::format("definitions: {} failed with {}", step.name, code_name(error.code())));
        story.failed = true;
        return;
      }
      ++story.acknowledged;
      run_.count("definitions: steps");
    }
  }

  Run& run_;
  std::vector<Story> stories_;
};

}  // namespace

std::unique_ptr<Workload> make_definitions(Run& run, Random&) {
  return std::make_unique<Definitions>(run);
}

}  // namespace ostraca::test
