// Indexes that are lacking, and indexes that are not worth their upkeep.
#include <fmt/core.h>

#include <algorithm>

#include "deploy/advise/index_need.h"
#include "deploy/advise/rules.h"
#include "deploy/advise/shell_text.h"
#include "deploy/advise/wording.h"
#include "proto/compare.h"
#include "server/query/stable_sort.h"

namespace ostraca::deploy::advise {
namespace {

// A query that returns more than one in so many of the documents it reads gains little by an index.
constexpr double kWastefulRatio = 4;
// An index is called unused after so long, or once its collection has served so many queries.
constexpr std::int64_t kIdleMillis = std::int64_t{24} * 60 * 60 * 1000;
constexpr double kIdleQueries = 20;

// The requests that one new index would serve.
struct Demand {
  IndexNeed need;
  Effort effort;
  bool scanned = false;
  bool sorted = false;
  bool joined = false;
};

// Longer needs come first, so that those which are their prefixes join them.
std::vector<Demand> merge_demands(std::vector<Demand> singles) {
  query::stable_sort_by(singles, [](const Demand& left, const Demand& right) {
    return right.need.size() <=> left.need.size();
  });
  std::vector<Demand> merged;
  for (Demand& single : singles) {
    const auto host = std::ranges::find_if(merged, [&](const Demand& demand) {
      return single.need.is_met_by(demand.need.key()) &&
             equal(single.need.collation, demand.need.collation);
    });
    if (host == merged.end()) {
      merged.push_back(std::move(single));
      continue;
    }
    host->effort += single.effort;
    host->scanned = host->scanned || single.scanned;
    host->sorted = host->sorted || single.sorted;
    host->joined = host->joined || single.joined;
  }
  return merged;
}

bool is_costly(const Demand& demand, const Collection& collection) {
  if (demand.joined && collection.documents >= kNotableDocuments) return true;
  const Effort& effort = demand.effort;
  return effort.examined_per_run() >= kNotableDocuments &&
         (demand.sorted ||
          effort.examined >= kWastefulRatio * std::max(effort.returned, effort.matched));
}

// What a count or a $group returns says nothing of how many documents it matched, so for those
// the sample's numbers of values stand in.
Effort effort_with_matches(const Request& request, const IndexNeed& need, const Sample& sample) {
  Effort effort = request.effort;
  if (!request.summarizes || !need.ranged.empty() || need.equal.empty()) return effort;
  double combinations = 1;
  for (const std::string& path : need.equal) {
    if (!sample.always_has(path)) return effort;
    combinations *= static_cast<double>(sample.find(path)->distinct());
  }
  effort.matched = effort.examined / combinations;
  return effort;
}

std::vector<Demand> unmet_demands(const Collection& collection) {
  if (collection.indexes.empty()) return {};  // They could not be listed.
  std::vector<Demand> singles;
  for (const Request& request : collection.requests) {
    for (IndexNeed& need : index_needs(request, collection.sample)) {
      const auto meets = [&](const Index& index) {
        return !index.is("hidden") && need.is_met_by(index, collection);
      };
      if (std::ranges::any_of(collection.indexes, meets)) continue;
      const bool sorted = request.sorted && !need.sort.empty();
      const Effort effort = effort_with_matches(request, need, collection.sample);
      singles.push_back({std::move(need), effort, request.scanned, sorted, request.is_join});
    }
  }
  std::vector<Demand> demands = merge_demands(std::move(singles));
  std::erase_if(demands, [&](const Demand& demand) { return !is_costly(demand, collection); });
  return demands;
}

const Index* hidden_index_for(const IndexNeed& need, const Collection& collection) {
  const auto found = std::ranges::find_if(
      collection.indexes, [&](const Index& index) { return need.is_met_by(index, collection); });
  return found == collection.indexes.end() ? nullptr : &*found;
}

// The usual name may be that of an index with the same key and other options.
Document index_options(const IndexNeed& need, const Collection& collection) {
  const std::string usual = usual_index_name(need.key());
  std::string name = usual;
  if (!need.collation.empty()) name += fmt::format("_{}", need.collation["locale"].bytes());
  while (std::ranges::count(collection.indexes, name, &Index::name) != 0) name += '_';
  return {{"collation", need.collation.empty() ? Value() : Value(need.collation)},
          {"name", name == usual ? Value() : Value(name)}};
}

std::string list_fields(const std::vector<std::string>& paths) {
  std::string text;
  for (const std::string& path : paths) text += (text.empty() ? "" : ", ") + quote(path);
  return text;
}

std::string describe_need(const IndexNeed& need) {
  std::vector<std::string> sorted;
  for (const IndexNeed::Order& field : need.sort) sorted.push_back(field.path);
  const std::pair<std::string_view, const std::vector<std::string>&> roles[] = {
      {"equality on", need.equal}, {"a sort by", sorted}, {"a range of", need.ranged}};
  std::string text;
  for (const auto& [role, paths] : roles) {
    if (!paths.empty())
      text += fmt::format("{}{} {}", text.empty() ? "" : "; ", role, list_fields(paths));
  }
  return text;
}

Finding describe_demand(const Subject& subject, const Demand& demand, std::string problem) {
  const Collection& collection = subject.collection;
  const bool only_joins = demand.effort.examined == 0;
  Finding finding{.problem = std::move(problem),
                  .evidence = fmt::format("No index serves {}{}.", describe_need(demand.need),
                                          demand.joined ? ", by which a $lookup joins" : ""),
                  .cost = only_joins
                              ? fmt::format("{} had to read all {}.",
                                            counted(demand.effort.whole_runs(), "profiled join"),
                                            counted(collection.documents, "document"))
                              : effort_text(demand.effort)};
  if (const Index* hidden = hidden_index_for(demand.need, collection)) {
    finding.remedy = fmt::format("The index {} would, but it is hidden.", quote(hidden->name()));
    finding.commands = {call(subject.handle(), "unhideIndex", {hidden->name()})};
    return finding;
  }
  const Document options = index_options(demand.need, collection);
  finding.remedy = "Create one with the fields in equality, sort, range order.";
  finding.commands = {
      create_index(subject.database.name, collection.name, demand.need.key(), options)};
  return finding;
}

// Where a filter alone is at fault, or no index was used at all, the sort is the lesser matter.
bool is_about_sort(const Demand& demand) {
  const bool filters = !demand.need.equal.empty() || !demand.need.ranged.empty();
  return demand.sorted && !(demand.scanned && filters);
}

bool starts_with_fields(DocumentView key, DocumentView prefix) {
  return std::ranges::mismatch(prefix, key, {}, &Element::name, &Element::name).in1 == prefix.end();
}

// $text, $near and $geoNear fail without one.
bool serves_searches(const Index& index) {
  return std::ranges::any_of(index.key(), [](const Element& field) {
    return field.value.identical("text") || field.value.identical("2d") ||
           field.value.identical("2dsphere");
  });
}

// Whether dropping it would change nothing but the speed of queries.
bool is_dispensable(const Index& index, const Collection& collection) {
  const bool holds_shard_key =
      collection.sharding && starts_with_fields(index.key(), collection.sharding->key);
  return !index.is_unique() && !index.spec.has("expireAfterSeconds") && !index.is("hidden") &&
         !index.is("prepareUnique") && !holds_shard_key && !serves_searches(index);
}

// The longest index that serves every query that `index` does.
const Index* find_extension(const Index& index, const Collection& collection) {
  if (!is_dispensable(index, collection) || !index.is_ordered()) return nullptr;
  IndexNeed need;
  for (const auto& [path, direction] : index.key()) {
    need.sort.push_back({std::string(path), direction.to_double() < 0});
  }
  const Index* longest = &index;
  for (const Index& other : collection.indexes) {
    const bool is_usable = other.is_ordered() && other.is_complete() && !other.is("hidden") &&
                           equal(other.spec["collation"], index.spec["collation"]);
    if (is_usable && other.key().count() > longest->key().count() && need.is_met_by(other.key())) {
      longest = &other;
    }
  }
  // One with a filter is there to be small.
  return longest == &index || !index.is_complete() ? nullptr : longest;
}

bool replaces_used_index(const Index& index, const Collection& collection) {
  return std::ranges::any_of(collection.indexes, [&](const Index& other) {
    return find_extension(other, collection) == &index && other.usage &&
           other.usage->operations > 0;
  });
}

// At least so many queries have run since then.
double queries_since(const Collection& collection, Date since) {
  double profiled = 0;
  for (const Request& request : collection.requests) {
    if (request.time >= since) profiled += request.effort.runs;
  }
  std::int64_t counted_uses = 0;
  for (const Index& index : collection.indexes) {
    if (index.usage && index.usage->since >= since) counted_uses += index.usage->operations;
  }
  return std::max(profiled, static_cast<double>(counted_uses));
}

std::string upkeep_text(const Index& index) {
  return fmt::format("Every insert and delete writes to it{}.",
                     index.bytes > 0 ? ", and it takes " + size_text(index.bytes) : "");
}

}  // namespace

void find_collection_scans(const Subject& subject) {
  for (const Demand& demand : unmet_demands(subject.collection)) {
    if (is_about_sort(demand)) continue;
    subject.findings.push_back(describe_demand(subject, demand,
                                               demand.scanned || demand.joined
                                                   ? "Queries scan the whole collection"
                                                   : "Queries read far more than they return"));
  }
}

void find_memory_sorts(const Subject& subject) {
  for (const Demand& demand : unmet_demands(subject.collection)) {
    if (!is_about_sort(demand)) continue;
    subject.findings.push_back(describe_demand(subject, demand, "Queries sort in memory"));
  }
}

void find_redundant_indexes(const Subject& subject) {
  for (const Index& index : subject.collection.indexes) {
    const Index* extension = find_extension(index, subject.collection);
    if (extension == nullptr) continue;
    subject.findings.push_back(
        {.problem = fmt::format("The index {} is redundant", quote(index.name())),
         .evidence = fmt::format("Its key {} is a prefix of {}, that of {}.", literal(index.key()),
                                 literal(extension->key()), quote(extension->name())),
         .cost = upkeep_text(index),
         .remedy = "Drop it, once no query names it in a hint.",
         .commands = {call(subject.handle(), "dropIndex", {index.name()})}});
  }
}

void find_unused_indexes(const Subject& subject) {
  const Collection& collection = subject.collection;
  for (const Index& index : collection.indexes) {
    if (!index.usage || index.usage->operations > 0 || !is_dispensable(index, collection)) continue;
    if (find_extension(index, collection) != nullptr || replaces_used_index(index, collection)) {
      continue;
    }
    const std::int64_t idle_millis = subject.database.now.millis - index.usage->since.millis;
    const double queries = queries_since(collection, index.usage->since);
    if (idle_millis < kIdleMillis && queries < kIdleQueries) {
      subject.gaps.push_back(
          {subject.database.name, collection.name,
           fmt::format("whether the index {} is used", quote(index.name())),
           fmt::format("Its uses have been counted for only {}", duration_text(idle_millis))});
      continue;
    }
    subject.findings.push_back(
        {.problem = fmt::format("The index {} is not used", quote(index.name())),
         .evidence = fmt::format("No query on a primary has used it in {}{}. Secondaries keep "
                                 "counts of their own.",
                                 duration_text(idle_millis),
                                 queries >= 1 ? ", of at least " + grouped(queries) : ""),
         .cost = upkeep_text(index),
         .remedy = "Hide it, which unhideIndex() undoes at once. If nothing slows down, monthly "
                   "reports included, drop it.",
         .commands = {call(subject.handle(), "hideIndex", {index.name()})}});
  }
}

}  // namespace ostraca::deploy::advise
