// Shard keys that spread the data, the writes or the queries badly.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "deploy/advise/conditions.h"
#include "deploy/advise/rules.h"
#include "deploy/advise/shell_text.h"
#include "deploy/advise/wording.h"
#include "deploy/advise/workload.h"

namespace ostraca::deploy::advise {
namespace {

constexpr double kFewValues = 50;
constexpr double kSkewedShare = 0.2;
constexpr double kMonotonicCorrelation = 0.7;
constexpr double kLeastQueries = 10;

enum class Defect { kNone, kFewValues, kSkewed, kMonotonic };

// The keyCharacteristics of analyzeShardKey.
struct Characteristics {
  explicit Characteristics(DocumentView reply)
      : sampled(number(reply["numDocsSampled"])),
        distinct(number(reply["numDistinctValues"])),
        commonest(fields_of(fields_of(reply["mostCommonValues"]).front().value)),
        monotonicity(fields_of(reply["monotonicity"])) {}

  double top_frequency() const { return number(commonest["frequency"]); }

  double sampled;
  double distinct;
  DocumentView commonest;
  DocumentView monotonicity;
};

// A move stores a range in the order of its keys, after which any key looks monotonic to
// analyzeShardKey. ObjectIds are not misled; without them the field must be of a kind that counts.
bool is_monotonic(const Collection& collection, const Characteristics& key) {
  const Sharding& sharding = *collection.sharding;
  if (sharding.age_correlation) return std::abs(*sharding.age_correlation) >= kMonotonicCorrelation;
  if (!key.monotonicity["type"].identical("monotonic")) return false;
  const FieldSummary* field = collection.sample.find(sharding.key.view().front().name);
  constexpr Type kKinds[] = {Type::kObjectId, Type::kDate, Type::kTimestamp,
                             Type::kInt,      Type::kLong, Type::kDouble};
  return field == nullptr || sharding.shards <= 1 ||
         std::ranges::any_of(kKinds, [&](Type type) { return field->types.contains(type); });
}

// The worst one, since equal keys also look monotonic.
Defect defect_of(const Collection& collection) {
  if (!collection.sharding) return Defect::kNone;
  const Characteristics key(collection.sharding->characteristics);
  if (key.sampled < kNotableDocuments) return Defect::kNone;
  if (key.distinct < kFewValues) return Defect::kFewValues;
  if (key.top_frequency() >= kSkewedShare * key.sampled) return Defect::kSkewed;
  return is_monotonic(collection, key) ? Defect::kMonotonic : Defect::kNone;
}

bool is_targeted(DocumentView filter, const Element& key_field) {
  const Conditions conditions(filter);
  const auto& [path, kind] = key_field;
  if (contains(conditions.equal, path) || contains(conditions.listed, path)) return true;
  if (contains(conditions.ranged, path) && kind.is_number()) return true;
  return !conditions.branches.empty() &&
         std::ranges::all_of(conditions.branches,
                             [&](DocumentView branch) { return is_targeted(branch, key_field); });
}

struct Targeting {
  double all = 0;  // Runs.
  double broadcast = 0;
  std::string best_field;  // The one that most broadcasts give a value for, or else a range.
  double best_runs = 0;
  bool best_is_equal = false;

  bool is_mostly_broadcast() const {
    return all >= kLeastQueries && 2 * broadcast > all && !best_field.empty();
  }
  // Whether a key on that field would send more queries to one shard than the present key does.
  bool has_better_key() const {
    return is_mostly_broadcast() && best_is_equal && best_runs > all - broadcast;
  }
};

Targeting targeting_of(const Subject& subject) {
  const Collection& collection = subject.collection;
  Targeting targeting;
  if (!collection.sharding || collection.sharding->shards < 2) return targeting;
  // MongoDB's router shows one shard's profile: every broadcast, but only a share of the rest.
  const auto targeted_weight =
      static_cast<double>(subject.database.is_ostraca ? 1 : collection.sharding->shards);
  std::map<std::pair<std::string, bool>, double> runs_by_field;
  for (const Request& request : collection.requests) {
    if (request.is_join) continue;
    if (is_targeted(request.filter, collection.sharding->key.view().front())) {
      targeting.all += request.effort.runs * targeted_weight;
      continue;
    }
    targeting.all += request.effort.runs;
    targeting.broadcast += request.effort.runs;
    const Conditions conditions(request.filter);
    for (const std::string& path : conditions.equal)
      runs_by_field[{path, true}] += request.effort.runs;
    for (const std::string& path : conditions.ranged)
      runs_by_field[{path, false}] += request.effort.runs;
  }
  for (const auto& [field, runs] : runs_by_field) {
    const auto& [path, is_equal] = field;
    const bool is_better =
        std::pair(runs, is_equal) > std::pair(targeting.best_runs, targeting.best_is_equal);
    if (!is_better || !collection.sample.array_on(path).empty()) continue;
    targeting.best_field = path;
    targeting.best_runs = runs;
    targeting.best_is_equal = is_equal;
  }
  return targeting;
}

bool has_hashed_field(DocumentView key) {
  return std::ranges::any_of(key, [](const Element& field) { return field.value.is_string(); });
}

Document with_first_hashed(DocumentView key) {
  Builder out;
  for (const Element& field : key) out.add(field.name, out.empty() ? Value("hashed") : Value(1));
  return out.finish();
}

Document ending_in_id(DocumentView key, Value kind) {
  return Builder().add_all(key).add("_id", key.has("_id") ? Value() : kind).finish();
}

// A unique index must start with the shard key.
const Index* unique_obstacle(const Collection& collection) {
  const auto found = std::ranges::find_if(collection.indexes, [](const Index& index) {
    return index.is("unique") && !index.is("clustered");
  });
  return found == collection.indexes.end() ? nullptr : &*found;
}

std::string admin_command(const Subject& subject, std::string_view name, DocumentView key) {
  const std::string ns = subject.database.name + '.' + subject.collection.name;
  return call("db", "adminCommand", {Document{{name, ns}, {"key", key}}});
}

// For a key that cannot simply be adopted. MongoDB measures only a key that has an index.
void propose_analysis(const Subject& subject, DocumentView key, Finding& finding) {
  if (!subject.database.is_ostraca) {
    finding.commands.push_back(create_index(subject.database.name, subject.collection.name, key));
  }
  finding.commands.push_back(admin_command(subject, "analyzeShardKey", key));
}

// Every finding on a collection leads to the same new key, so their commands do not undo each
// other.
void add_remedy(const Subject& subject, Finding finding) {
  const Collection& collection = subject.collection;
  const DocumentView present = collection.sharding->key;
  const Targeting targeting = targeting_of(subject);
  const Defect defect = defect_of(collection);
  Document key;
  bool refines = false;
  if (targeting.has_better_key()) {
    key = ending_in_id(Document{{targeting.best_field, "hashed"}}, 1);
    finding.remedy =
        fmt::format("The key {} leads with the field that most queries name.", literal(key));
  } else if (defect == Defect::kMonotonic) {
    key = with_first_hashed(present);
    finding.remedy = fmt::format(
        "The key {} spreads new documents evenly, though a range of it then "
        "goes to every shard.",
        literal(key));
  } else if (defect != Defect::kNone) {
    key = ending_in_id(present, has_hashed_field(present) ? Value(1) : Value("hashed"));
    refines = true;
    finding.remedy = fmt::format(
        "The key {} lets one value's documents be split. Refining to it moves "
        "no data, and queries are targeted as before.",
        literal(key));
  } else {
    finding.remedy = fmt::format(
        "Add {} to the queries where the application knows it, or weigh "
        "another key, which this measures.",
        quote(present.front().name));
    propose_analysis(subject, ending_in_id(Document{{targeting.best_field, 1}}, 1), finding);
    return subject.findings.push_back(std::move(finding));
  }

  if (const Index* unique = unique_obstacle(collection)) {
    finding.remedy += fmt::format(
        " But the unique index {} would not start with it, so this only "
        "measures that key.",
        quote(unique->name()));
    propose_analysis(subject, key, finding);
  } else if (refines) {
    finding.commands = {create_index(subject.database.name, subject.collection.name, key),
                        admin_command(subject, "refineCollectionShardKey", key)};
  } else {
    finding.remedy += fmt::format(" Resharding copies the collection's {} while it stays in use.",
                                  size_text(collection.bytes));
    finding.commands = {admin_command(subject, "reshardCollection", key)};
  }
  subject.findings.push_back(std::move(finding));
}

std::string key_text(const Subject& subject) { return literal(subject.collection.sharding->key); }

// What the documents of the commonest value take.
std::string commonest_size(const Collection& collection, const Characteristics& key) {
  const double share = key.top_frequency() / key.sampled;
  return size_text(static_cast<std::int64_t>(share * static_cast<double>(collection.bytes)));
}

std::string describe_trend(const Collection& collection) {
  if (const std::optional<double> correlation = collection.sharding->age_correlation) {
    return fmt::format("In {}, its correlation with the time in _id is {:.2f}.",
                       counted(collection.sample.size(), "sampled document"), *correlation);
  }
  const Characteristics key(collection.sharding->characteristics);
  return fmt::format(
      "In {} sampled documents, its correlation with the order of insertion is {:.2f}. "
      "Moved chunks raise that figure, so check that new documents do take the highest or the "
      "lowest keys.",
      grouped(key.sampled), number(key.monotonicity["recordIdCorrelationCoefficient"]));
}

}  // namespace

void find_coarse_key(const Subject& subject) {
  if (defect_of(subject.collection) != Defect::kFewValues) return;
  const Characteristics key(subject.collection.sharding->characteristics);
  add_remedy(subject,
             {.problem = fmt::format("The shard key {} has few values", key_text(subject)),
              .evidence = fmt::format("{} sampled documents have {} between them.",
                                      grouped(key.sampled), grouped(key.distinct)),
              .cost = fmt::format("The collection can have no more chunks than that, and the "
                                  "largest, of about {}, can never be split.",
                                  commonest_size(subject.collection, key))});
}

void find_skewed_key(const Subject& subject) {
  if (defect_of(subject.collection) != Defect::kSkewed) return;
  const Characteristics key(subject.collection.sharding->characteristics);
  add_remedy(subject,
             {.problem = fmt::format("The shard key {} is skewed", key_text(subject)),
              .evidence = fmt::format("{} of {} sampled documents have the value {}.",
                                      percent(key.top_frequency(), key.sampled),
                                      grouped(key.sampled), literal(key.commonest["value"])),
              .cost = fmt::format("Those, about {}, stay on one shard however many there are.",
                                  commonest_size(subject.collection, key))});
}

void find_monotonic_key(const Subject& subject) {
  if (defect_of(subject.collection) != Defect::kMonotonic) return;
  add_remedy(subject,
             {.problem = fmt::format("The shard key {} is monotonic", key_text(subject)),
              .evidence = describe_trend(subject.collection),
              .cost = "Every insert goes to the chunk at one end, so one shard takes them all."});
}

void find_broadcasts(const Subject& subject) {
  const Targeting targeting = targeting_of(subject);
  if (!targeting.is_mostly_broadcast()) return;
  const std::int64_t shards = subject.collection.sharding->shards;
  add_remedy(subject,
             {.problem = "Most queries go to every shard",
              .evidence = fmt::format("{} of {} profiled queries do not narrow the shard key {}, "
                                      "and {} of those filter by {}.",
                                      grouped(targeting.broadcast), grouped(targeting.all),
                                      key_text(subject), grouped(targeting.best_runs),
                                      quote(targeting.best_field)),
              .cost = fmt::format("Each occupies all {} and waits for the slowest, so more shards "
                                  "serve no more of them.",
                                  counted(shards, "shard"))});
}

}  // namespace ostraca::deploy::advise
