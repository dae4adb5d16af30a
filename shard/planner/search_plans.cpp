#include "shard/planner/search_plans.h"

#include <algorithm>

#include "proto/error.h"
#include "server/query/geo/near.h"
#include "server/query/geo/region.h"
#include "server/query/match/searches.h"
#include "server/query/metadata.h"
#include "shard/catalog/geo_index.h"
#include "shard/index/entries.h"
#include "shard/planner/entry_walk.h"

namespace ostraca::shard {
namespace {

using query::Meta;
using query::Predicate;
using query::Test;
using query::geo::Square;
using Ranges = std::optional<std::vector<query::geo::CellRange>>;

// Empty if the predicate does not confine the places at the path.
Ranges ranges_for(const Predicate& predicate, std::string_view path,
                  const std::optional<Square>& square) {
  const std::string_view tested = predicate.path.dotted();
  switch (predicate.test) {
    case Test::kGeoWithin:
    case Test::kGeoIntersects: {
      if (tested != path) return std::nullopt;
      const auto& region = std::get<std::shared_ptr<const query::geo::Region>>(predicate.prepared);
      return square ? region->cover(*square) : region->cover_sphere();
    }
    case Test::kElemMatchFields:
      if (tested == path || !query::is_within(path, tested)) return std::nullopt;
      return ranges_for(predicate.children.front(), path.substr(tested.size() + 1), square);
    case Test::kAnd:
      for (const Predicate& child : predicate.children) {
        if (Ranges ranges = ranges_for(child, path, square)) return ranges;
      }
      return std::nullopt;
    default: return std::nullopt;
  }
}

// The first of the document's keys that is within the bounds.
Document index_key_of(DocumentView document, const IndexAccess& access) {
  const Index& index = *access.index;
  Document found;
  query::for_each_key(document, index.paths, [&](std::span<const Value> values) {
    Builder key;
    for (std::size_t field = 0; field < values.size(); ++field) {
      Value value = values[field].is_missing() ? Value::null() : values[field];
      if (index.fields[field].hashed) value = hash_key(value, index.collator);
      if (field < access.bounds.size() &&
          !access.bounds[field].contains(encode_key(value, index.collator))) {
        return;
      }
      key.add(index.paths[field].dotted(), value);
    }
    if (found.empty()) found = key.finish();
  });
  return found;
}

class RecordMetadata final : public Scan {
 public:
  RecordMetadata(ScanContext& context, const Plan& plan, query::MetadataSet wanted)
      : Scan("METADATA", start_plan(context, plan, {}, true)), reader_(context) {
    if (!has(wanted, Meta::kIndexKey)) return;
    if (plan.kind == Plan::Kind::kId) access_ = {.index = &context.collection.id_index()};
    if (plan.indexes.size() == 1 && !plan.indexes.front().index->key_maker) {
      access_ = plan.indexes.front();
    }
  }

 private:
  bool step() override {
    if (!pull()) return false;
    Builder metadata;
    metadata.add(name_of(Meta::kRecordId), static_cast<std::int64_t>(record_.id));
    if (access_) metadata.add(name_of(Meta::kIndexKey), index_key_of(record_.document, *access_));
    record_.document = reader_.annotate(record_.document, metadata.finish_view());
    return true;
  }

  RecordReader reader_;
  std::optional<IndexAccess> access_;
};

}  // namespace

query::IntervalSet cell_bounds(const Index& index, std::size_t field, const query::Filter& filter) {
  const Ranges ranges =
      filter.empty() ? Ranges()
                     : ranges_for(*filter.root(), index.paths[field].dotted(), square_of(index));
  if (!ranges) return query::IntervalSet::all();
  std::vector<query::Interval> intervals;
  for (const auto [first, last] : *ranges) {
    intervals.emplace_back(query::Interval::End{cell_key(first)},
                           query::Interval::End{cell_key(last)});
  }
  return query::IntervalSet(std::move(intervals));
}

void check_search_of_nothing(const query::Filter& filter) {
  if (query::find_search(filter, Test::kText) != nullptr) {
    fail(ErrorCode::kIndexNotFound, "text index required for $text query (no such collection)");
  }
  const Predicate* near = query::find_search(filter, Test::kNear);
  if (near != nullptr && query::near_of(*near).is_stage) {
    fail(ErrorCode::kNamespaceNotFound, "$geoNear needs an index, but there is no such collection");
  }
}

Plan with_record_metadata(Plan plan, query::MetadataSet wanted) {
  if (!has(wanted, Meta::kRecordId) && !has(wanted, Meta::kIndexKey)) return plan;
  const bool sorted = plan.sorted;
  auto start = [plan = std::move(plan), wanted](ScanContext& context) {
    return std::make_unique<RecordMetadata>(context, plan, wanted);
  };
  return {.kind = Plan::Kind::kCustom, .start = std::move(start), .sorted = sorted};
}

}  // namespace ostraca::shard
