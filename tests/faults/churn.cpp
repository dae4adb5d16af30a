#include "tests/faults/churn.h"

#include <algorithm>
#include <thread>

namespace ostraca::test {
namespace {

constexpr int kFirstChunks = 4;
constexpr int kMostRestMillis = 500;
constexpr int kBallastBytes = 150'000;

// Whatever else fails, these would show a fault of the server's own.
constexpr ErrorCode kNeverExpected[] = {ErrorCode::kInternalError, ErrorCode::kFailedToParse,
                                        ErrorCode::kTypeMismatch, ErrorCode::kCommandNotFound};

template <class Range>
const auto& pick(const Range& range, Random& random) {
  return range[random() % std::size(range)];
}

bool rest(const Run& run, Random& random) {
  std::this_thread::sleep_for(std::chrono::milliseconds(below(random, kMostRestMillis)));
  return !run.closing();
}

void attempt(Run& run, std::string_view what, FunctionRef<bool()> step) {
  try {
    if (step()) run.count(fmt::format("churn: {}", what));
  } catch (const Error& error) {
    run.count(fmt::format("churn: {} failed with {}", what, code_name(error.code())));
    if (std::ranges::count(kNeverExpected, error.code()) != 0) {
      run.violation(fmt::format("{} failed: {}", what, error.what()));
    }
  }
}

// A change of placement. Each returns its command, or none if it does not apply just now.
struct Mover {
  using Command = std::optional<Document>;

  const std::string& any_shard() const { return pick(addresses.shards, random).name; }
  bool is_sharded() const { return entry && !(*entry)["unsplittable"].truthy(); }

  Document any_key() const {
    const std::string& field = pick(target.subject.keys, random);
    return below(random, 3) == 0 ? Document{{field, "hashed"}} : Document{{field, 1}};
  }

  Document any_point() const {
    const auto [field, kind] = *(*entry)["key"].as_document().begin();
    if (kind.is_string()) return Document{{field, static_cast<std::int64_t>(random())}};
    return Document{{field, below(random, target.subject.key_limit)}};
  }

  Command move_chunk() const {
    if (!is_sharded()) return std::nullopt;
    const std::vector<Document> chunks =
        router.collection("config", "chunks").find(Document{{"uuid", (*entry)["uuid"]}});
    if (chunks.empty()) return std::nullopt;  // It has been resharded since.
    const Document& chunk = pick(chunks, random);
    return Document{{"moveChunk", target.name()},
                    {"bounds", Array{chunk["min"], chunk["max"]}},
                    {"to", any_shard()}};
  }

  Command move_range() const {
    if (!is_sharded()) return std::nullopt;
    return Document{{"moveRange", target.name()}, {"min", any_point()}, {"toShard", any_shard()}};
  }

  Command split() const {
    if (!is_sharded()) return std::nullopt;
    return Document{{"split", target.name()}, {"middle", any_point()}};
  }

  Command merge() const {
    if (!is_sharded()) return std::nullopt;
    return Document{{"mergeAllChunksOnShard", target.name()}, {"shard", any_shard()}};
  }

  Command reshard() const {
    if (!is_sharded() || target.subject.keys.empty()) return std::nullopt;
    return Document{{"reshardCollection", target.name()},
                    {"key", any_key()},
                    {"forceRedistribution", true},
                    {"numInitialChunks", kFirstChunks}};
  }

  Command unshard() const {
    if (!is_sharded() || target.subject.keys.empty()) return std::nullopt;
    return Document{{"unshardCollection", target.name()}, {"toShard", any_shard()}};
  }

  Command shard() const {
    if (is_sharded() || target.subject.keys.empty()) return std::nullopt;
    const Document key{{target.subject.keys.front(), 1}};
    return Document{{"shardCollection", target.name()}, {"key", key}};
  }

  Command move_collection() const {
    if (is_sharded()) return std::nullopt;
    return Document{{"moveCollection", target.name()}, {"toShard", any_shard()}};
  }

  Command move_primary() const {
    return Document{{"movePrimary", target.database}, {"to", any_shard()}};
  }

  const Target& target;
  const Addresses& addresses;
  Client& router;
  Random& random;
  std::optional<Document> entry =
      router.collection("config", "collections").find_one(Document{{"_id", target.name()}});
};

struct Move {
  const char* name;
  Mover::Command (Mover::*command)() const;
  int weight;
};

constexpr Move kMoves[] = {
    {"moveChunk", &Mover::move_chunk, 8},
    {"moveRange", &Mover::move_range, 3},
    {"split", &Mover::split, 2},
    {"merge", &Mover::merge, 1},
    {"reshard", &Mover::reshard, 3},
    {"unshard", &Mover::unshard, 1},
    {"shard", &Mover::shard, 8},
    {"moveCollection", &Mover::move_collection, 3},
    {"movePrimary", &Mover::move_primary, 2},
};

const Move& pick_move(Random& random) {
  std::vector<int> weights;
  for (const Move& move : kMoves) weights.push_back(move.weight);
  return kMoves[std::discrete_distribution<>(weights.begin(), weights.end())(random)];
}

}  // namespace

void spread(const Target& target, Client& router, const Addresses& addresses) {
  const Subject& subject = target.subject;
  if (subject.keys.empty()) return;
  const std::string& field = subject.keys.front();
  const Document key{{field, 1}};
  if (field != "_id") {
    const Document index{{"key", key}, {"name", field + "_1"}};
    router.run(target.database,
               Document{{"createIndexes", subject.collection}, {"indexes", Array{index}}});
  }
  router.admin(Document{{"shardCollection", target.name()}, {"key", key}});
  const int chunks = std::min(kFirstChunks, subject.key_limit);
  for (int chunk = 1; chunk < chunks; ++chunk) {
    const Document start{{field, chunk * subject.key_limit / chunks}};
    router.admin(Document{{"split", target.name()}, {"middle", start}});
    router.admin(Document{{"moveChunk", target.name()},
                          {"find", start},
                          {"to", addresses.shards[chunk % addresses.shards.size()].name}});
  }
}

void keep_moving(std::span<const Target> targets, Run& run, Client& router, Random& random) {
  while (rest(run, random)) {
    const Move& move = pick_move(random);
    attempt(run, move.name, [&] {
      const Mover mover{pick(targets, random), run.addresses(), router, random};
      const Mover::Command command = (mover.*move.command)();
      if (command) router.admin(*command);
      return command.has_value();
    });
  }
}

void keep_indexing(std::span<const Target> targets, Run& run, Client& client, Random& random) {
  while (rest(run, random)) {
    const auto& [database, subject] = pick(targets, random);
    if (subject.indexed.empty()) continue;
    const std::string& field = pick(subject.indexed, random);
    // Descending, so that it is never a shard key's.
    const Document index{{"key", Document{{field, -1}}}, {"name", "churn_" + field}};
    const Document command =
        below(random, 3) == 0
            ? Document{{"dropIndexes", subject.collection}, {"index", index["name"]}}
            : Document{{"createIndexes", subject.collection}, {"indexes", Array{index}}};
    attempt(run, command.begin()->name, [&] { return client.run(database, command).has("ok"); });
  }
}

void keep_ballasting(Run& run, Client& client, Random& random) {
  Collection ballast = client.collection("ballast", "ballast");
  while (run.pace(random) && run.pace(random) && run.pace(random)) {
    const Document bytes{{"bytes", std::string(kBallastBytes, 'a' + below(random, 26))}};
    attempt(run, "ballast", [&] {
      ballast.replace_one(Document{{"_id", below(random, 8)}}, bytes, Document{{"upsert", true}});
      return true;
    });
  }
}

}  // namespace ostraca::test
