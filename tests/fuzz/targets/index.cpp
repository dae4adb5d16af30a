// Index specifications of every kind, the keys that they make, and the plans that read those keys.

#include <algorithm>
#include <string>
#include <vector>

#include "server/query/match/searches.h"
#include "shard/catalog/text_index.h"
#include "shard/index/entries.h"
#include "shard/index/spec.h"
#include "shard/planner/access_path.h"
#include "shard/planner/index_bounds.h"
#include "tests/fuzz/targets/query_seeds.h"
#include "tests/fuzz/targets/setting.h"

namespace ostraca::fuzz {
namespace {

using namespace shard;

// Each index's table is its position, counted from this.
constexpr std::size_t kFirstTable = 100;

struct Stored {
  DocumentView document;
  std::vector<std::vector<std::string>> keys;  // For each index.
};

void add_index(Collection& collection, DocumentView spec) {
  collection.indexes.emplace_back(spec,
                                  static_cast<TableId>(kFirstTable + collection.indexes.size()));
}

Collection define_collection(const Fields& fields) {
  Collection collection{.name = Namespace("db", "c")};
  add_index(collection, id_index_spec({}));
  for (const DocumentView written : fields.documents("indexes")) {
    succeeds([&] {
      const Document spec = with_collation(normalize_index_spec(written), nullptr);
      expect_valid(spec);
      // A migration and a restore send it back in.
      expect_no_error([&spec] { normalize_index_spec(spec); });
      if (find_same_index(collection, spec) == nullptr) add_index(collection, spec);
    });
  }
  expect_no_error([&collection] { Collection::decode(collection.encode()); });
  return collection;
}

// Throws if an insert would.
Stored insert(Collection& collection, DocumentView document) {
  Stored stored{document};
  IndexKeys made;
  for (Index& index : collection.indexes) {
    made.compute(index, RecordId(1), document);
    index.multikey_fields |= made.multikey_fields();
    stored.keys.emplace_back(made.keys().begin(), made.keys().end());
    if (index.unique && !made.keys().empty()) {
      expect_valid(key_values(index, document, made.keys().front()));
    }
  }
  return stored;
}

bool reads(const IndexAccess& access, const Stored& stored) {
  if (std::ranges::any_of(access.bounds, &query::IntervalSet::empty)) return false;
  const IndexBounds bounds(*access.index, access.bounds);
  const auto& keys = stored.keys[static_cast<std::size_t>(access.index->table) - kFirstTable];
  std::string target;
  return std::ranges::any_of(keys, [&](const std::string& key) {
    return bounds.lower() <= key && key < bounds.upper() &&
           bounds.check(key, access.direction, target) == IndexBounds::Verdict::kInside;
  });
}

void check_plan(const Plan& plan, const RecordSearch& search, const Stored& stored) {
  const bool is_read = std::ranges::any_of(
      plan.indexes, [&stored](const IndexAccess& access) { return reads(access, stored); });
  const bool is_found =
      (is_read || plan.kind == Plan::Kind::kCollection) && plan.residual.matches(stored.document);
  if (search.filter.matches(stored.document)) {
    expect(is_found || has_hint(search.hint), "a plan finds every match");
  } else {
    expect(!is_found, "a plan finds only matches");
  }
}

// $text and $near have scans of their own, which need storage.
void check_search(const Collection& collection, const query::Filter& filter,
                  const std::vector<Stored>& records) {
  const query::Filter bound = with_text_bound(filter, collection);
  for (const Stored& stored : records) {
    if (bound.matches(stored.document)) expect_sound(with_search_metadata(bound, stored.document));
  }
}

void check_indexes(DocumentView input) {
  const Setting setting(input);
  Collection collection = define_collection(setting.fields);
  std::vector<Stored> records;
  for (const DocumentView document : setting.documents) {
    if (document["_id"].is_array()) continue;
    succeeds([&] { records.push_back(insert(collection, document)); });
  }
  const query::Pipeline pipeline = setting.parse_query();
  const query::ScanRequest* request = pipeline.scan();
  if (request == nullptr || setting.is_random()) return;
  const RecordSearch search{.filter = request->filter ? *request->filter : query::Filter(),
                            .sort = request->sort.get(),
                            .hint = request->hint,
                            .limit = request->limit,
                            .collator = setting.environment.collator,
                            .needed = &request->needed,
                            .min = request->min,
                            .max = request->max,
                            .distinct_paths = request->distinct_paths,
                            .metadata = request->metadata};
  if (required_plan(collection, search)) return check_search(collection, search.filter, records);
  std::vector<Plan> rejected;
  std::vector<Plan> plans = candidate_plans(collection, search, &rejected);
  if (search.has_key_range()) return;
  plans.insert(plans.end(), rejected.begin(), rejected.end());
  for (const Plan& plan : plans) {
    for (const Stored& stored : records) check_plan(plan, search, stored);
  }
}

}  // namespace

std::vector<Target> index_targets() {
  return {{"index", Target::Input::kDocument, index_seeds, on_document<check_indexes>}};
}

}  // namespace ostraca::fuzz
