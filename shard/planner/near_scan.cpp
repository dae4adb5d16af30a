// Nearest first. One queue holds cells, index entries and documents, each at the least distance
// that it may have. A cell with many entries is divided, so the search reads little beyond its
// results.
#include <algorithm>
#include <queue>

#include "proto/error.h"
#include "server/query/geo/near.h"
#include "server/query/match/searches.h"
#include "server/query/metadata.h"
#include "server/query/pipeline/sort_pattern.h"
#include "shard/catalog/geo_index.h"
#include "shard/planner/access_path.h"
#include "shard/planner/entry_walk.h"
#include "shard/planner/record_set.h"
#include "shard/planner/search_plans.h"

namespace ostraca::shard {
namespace {

using query::Filter;
using query::IntervalSet;
using query::geo::Cell;
using query::geo::Near;
using query::geo::Square;

// A cell is divided once reading it has taken this many steps.
constexpr int kStepsPerCell = 24;
constexpr ErrorCode kCenterOutsideSquare{16433};

struct NearAccess {
  const Index* index = nullptr;
  std::size_t field = 0;
  Near near;
  std::vector<IntervalSet> bounds;  // Of the other fields.
  Filter filter;
  bool gives_metadata = false;

  // Otherwise each cell's entries are scattered, and it is cheaper to read them all once.
  bool has_cells_together() const {
    return std::ranges::all_of(std::span(bounds).first(field), &IntervalSet::only_points);
  }
};

class NearScan final : public Scan {
 public:
  NearScan(ScanContext& context, NearAccess access)
      : Scan(access.index->kind->name == kFlatKind ? "GEO_NEAR_2D" : "GEO_NEAR_2DSPHERE"),
        context_(context),
        access_(std::move(access)),
        square_(square_of(*access_.index)),
        reader_(context, access_.filter) {
    context.needed.add(access_.index->paths[access_.field].before_position());
    for (const Cell root : square_ ? std::span(&Square::kRoot, 1) : query::geo::faces_of_sphere()) {
      enqueue(root, Kind::kCell);
    }
  }

 private:
  // kOwnEntries are those of a divided cell that are for the cell itself, not for one within it.
  enum class Kind : std::uint8_t { kCell, kOwnEntries, kEntry, kMatch };

  struct Item {
    double distance;
    Kind kind;
    RecordId record;  // Of an entry or a match.
    std::uint64_t cell = 0;

    auto operator<=>(const Item&) const = default;
  };
  struct Entry {
    Cell cell;
    RecordId record;
  };

  bool step() override {
    if (walk_) {
      read_entry();
      return false;
    }
    done_ = queue_.empty();
    if (done_) return false;
    const Item item = queue_.top();
    queue_.pop();
    if (item.kind == Kind::kEntry || item.kind == Kind::kMatch) return look_at(item);
    open_cell(item);
    return false;
  }

  void enqueue(Cell cell, Kind kind, const RecordId& record = {}) {
    const auto [least, most] = access_.near.distances_to(cell, square_);
    if (least > access_.near.range.most || most < access_.near.range.least) return;
    queue_.push({least, kind, record, cell.id});
  }

  void open_cell(const Item& item) {
    cell_ = {item.cell};
    const bool whole = item.kind == Kind::kCell;
    access_.bounds[access_.field] =
        IntervalSet({query::Interval({cell_key(whole ? cell_.first() : cell_.id)},
                                     {cell_key(whole ? cell_.last() : cell_.id)})});
    walk_.emplace(context_, *access_.index, access_.bounds);
    may_divide_ = whole && !cell_.is_leaf() && access_.has_cells_together();
    steps_in_cell_ = 0;
  }

  void read_entry() {
    if (walk_->step())
      entries_.push_back({cell_of_key(walk_->scalar_at(access_.field)), walk_->id()});
    if (walk_->done() || !may_divide_) {
      for (const auto& [cell, record] : entries_) {
        enqueue(cell, Kind::kEntry, record);
      }
      entries_.clear();
      if (walk_->done()) walk_.reset();
    } else if (++steps_in_cell_ == kStepsPerCell) {
      for (const Cell child : cell_.children()) enqueue(child, Kind::kCell);
      if (!square_) enqueue(cell_, Kind::kOwnEntries);
      entries_.clear();
      walk_.reset();
    }
  }

  // A match that is not yet the nearest goes back without its document, which bounds the memory.
  bool look_at(const Item& item) {
    const RecordId& id = item.record;
    const bool is_new = item.kind == Kind::kEntry;
    if (is_new && access_.index->multikey_fields != 0 && !seen_.insert(id)) return false;
    const std::optional<DocumentView> document = reader_.read(id);
    if (!document || (is_new && !access_.filter.matches(*document))) return false;
    const auto place = access_.near.nearest(*document, access_.index->paths[access_.field]);
    if (!place) return false;
    const Item match{place->distance, Kind::kMatch, id};
    if (is_new && !queue_.empty() && queue_.top() < match) {
      queue_.push(match);
      return false;
    }
    record_ = {id, *document};
    if (access_.gives_metadata) {
      record_.document = reader_.annotate(*document, access_.near.metadata_of(*place));
    }
    return true;
  }

  void describe(Builder& out, query::Verbosity) const override {
    const Index& index = *access_.index;
    out.add("keyPattern", index.key_pattern()).add("indexName", index.name);
    out.add("indexVersion", index.spec["v"]);
    describe_reading(out, index, access_.filter);
  }

  ScanContext& context_;
  NearAccess access_;
  std::optional<Square> square_;
  CandidateReader reader_;
  std::priority_queue<Item, std::vector<Item>, std::greater<>> queue_;
  RecordSet seen_;

  Cell cell_;  // The one being read.
  std::optional<EntryWalk> walk_;
  std::vector<Entry> entries_;
  bool may_divide_ = false;
  int steps_in_cell_ = 0;
};

// For a $geoNear without a key: the field of the only 2d index, or else of the only 2dsphere one.
const query::FieldPath& only_geo_path(const Collection& collection) {
  for (const std::string_view kind : {kFlatKind, kSphereKind}) {
    const Index* found = nullptr;
    for (const Index& index : collection.indexes) {
      if (index.kind->name != kind || !index.ready || index.hidden) continue;
      if (found != nullptr) {
        fail(ErrorCode::kIndexNotFound, "$geoNear needs a key, as there are several {} indexes",
             kind);
      }
      found = &index;
    }
    if (found == nullptr) continue;
    const auto field = std::ranges::find_if(found->fields, &IndexField::derived);
    return found->paths[field - found->fields.begin()];
  }
  fail(ErrorCode::kIndexNotFound, "$geoNear requires a 2d or 2dsphere index, but none were found");
}

bool can_measure(const Index& index, Near::Unit unit) {
  if (index.kind->name == kFlatKind) return unit != Near::Unit::kMetres;
  return index.kind->name == kSphereKind && unit != Near::Unit::kFlat;
}

bool is_allowed_by(Value hint, const Index& index) {
  return !has_hint(hint) || equal(hint, index.name) || equal(hint, index.key_pattern());
}

std::pair<bool, std::ptrdiff_t> promise_of(const NearAccess& access) {
  return {access.has_cells_together(),
          std::ranges::count(access.bounds, false, &IntervalSet::is_all)};
}

NearAccess choose_index(const Collection& collection, const RecordSearch& search,
                        const query::Predicate& predicate) {
  const Near& near = query::near_of(predicate);
  const bool lacks_key = near.is_stage && predicate.path.dotted().empty();
  const query::FieldPath& path = lacks_key ? only_geo_path(collection) : predicate.path;
  const Filter filter = query::without_search(search.filter, query::Test::kNear);
  std::optional<NearAccess> best;
  for (const Index& index : collection.indexes) {
    const std::size_t field = std::ranges::find(index.paths, path) - index.paths.begin();
    if (field == index.paths.size() || !index.fields[field].derived ||
        !can_measure(index, near.unit) || !is_usable(index, filter) ||
        !is_allowed_by(search.hint, index)) {
      continue;
    }
    NearAccess access{&index, field, near, plain_bounds(index, filter), filter};
    if (!best || promise_of(access) > promise_of(*best)) best = std::move(access);
  }
  // Applications look for this phrase.
  if (!best) fail(ErrorCode::kNoQueryExecutionPlans, "unable to find index for $geoNear query");
  return std::move(*best);
}

}  // namespace

std::optional<Plan> near_plan(const Collection& collection, const RecordSearch& search) {
  const query::Predicate* predicate = query::find_search(search.filter, query::Test::kNear);
  if (predicate == nullptr) return std::nullopt;
  if (search.hint.is_document() && search.hint.as_document().has("$natural")) {
    fail(ErrorCode::kBadValue, "A near search cannot be in $natural order");
  }
  NearAccess access = choose_index(collection, search, *predicate);
  const std::optional<Square> square = square_of(*access.index);
  if (square && access.near.unit == Near::Unit::kFlat && !square->contains(access.near.center)) {
    fail(kCenterOutsideSquare, "The point is outside the index's [{}, {}]", square->min,
         square->max);
  }
  if (std::ranges::any_of(access.bounds, &IntervalSet::empty)) {
    return Plan{.kind = Plan::Kind::kNothing, .sorted = true};
  }
  access.gives_metadata =
      search.metadata != 0 || (search.sort != nullptr && search.sort->metadata() != 0);
  return Plan{
      .kind = Plan::Kind::kCustom,
      .start =
          [access](ScanContext& context) { return std::make_unique<NearScan>(context, access); },
      .sorted =
          search.sort == nullptr || search.sort->spec().bytes() == query::nearest_first().bytes()};
}

}  // namespace ostraca::shard
