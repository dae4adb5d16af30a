// To a query of one path, a wildcard index is an ordinary index on that path, with the path's name
// as a field before it, and without the documents that lack the path.
#include <algorithm>

#include "proto/limits.h"
#include "server/query/match/predicate.h"
#include "shard/catalog/wildcard.h"
#include "shard/planner/candidate.h"

namespace ostraca::shard {
namespace {

using query::Bounds;
using query::FieldPath;
using query::Interval;
using query::IntervalSet;

constexpr std::size_t kMaxPathsTried = 8;

void collect_paths(const query::Predicate& root, const std::string& parent,
                   std::vector<std::string>& paths) {
  query::any_leaf(root, [&](const query::Predicate& test) {
    if (!test.has_path()) return false;
    const std::string path = parent + std::string(test.path.dotted());
    if (std::ranges::count(paths, path) == 0) paths.push_back(path);
    if (test.test == query::Test::kElemMatchFields) {
      collect_paths(test.children.front(), path + '.', paths);
    }
    return paths.size() >= kMaxPathsTried;
  });
}

// An object with fields has no key of its own: it is found by the keys below it.
bool admits_objects(const IntervalSet& values) {
  const IntervalSet objects({Interval({DocumentView(), false}, {Array(), false})});
  return !values.intersected(objects).empty();
}

IntervalSet paths_within(std::string_view root) {
  const std::string first = std::string(root) + '.';
  const std::string past = std::string(root) + static_cast<char>('.' + 1);
  return IntervalSet({Interval::point(root), Interval({first}, {past, false})});
}

// The keys to read.
struct Leaves {
  FieldPath path;
  IntervalSet paths = IntervalSet::all();
  Bounds values{IntervalSet::all()};
  bool repeat = true;  // A document may have several.
};

std::optional<Leaves> leaves_for(const Index& index, const WildcardScope& scope,
                                 const FieldPath& path, const query::Filter& filter) {
  const bool multikey = (index.multikey_fields & WildcardKeys::array_bits(path)) != 0;
  Bounds values =
      query::bounds_for(filter, {.path = path, .multikey = multikey, .collator = index.collator});
  const bool admits_null = values.keys.contains(encode_key(Value::null()));
  if (admits_null && !query::requires_field(filter, path)) return std::nullopt;
  // Keys leave array positions out of their paths.
  const std::string_view root = multikey ? path.before_position() : path.dotted();
  if (!admits_null && root == path.dotted() && !admits_objects(values.keys)) {
    if (!scope.holds(root)) return std::nullopt;
    // The key of an empty object also stands for one whose fields have dots in their names.
    if (values.keys.contains(encode_key(DocumentView()))) values.exact = false;
    return Leaves{path, IntervalSet({Interval::point(root)}), std::move(values), multikey};
  }
  if (!scope.holds_all_below(root)) return std::nullopt;
  return Leaves{.path = path, .paths = paths_within(root)};
}

void add_candidate(const Index& index, const RecordSearch& search, const Leaves& leaves,
                   std::vector<Candidate>& out) {
  const std::size_t path_field = wildcard_of(index)->path_field();
  const auto view = std::make_shared<Index>(index);
  view->paths[path_field + 1] = leaves.path;
  view->multikey_fields = leaves.repeat ? std::uint32_t{2} << path_field : 0;
  Candidate candidate = bound_index(*view, search, [&](std::size_t field) {
    if (field == path_field) return Bounds{leaves.paths};
    if (field == path_field + 1) return leaves.values;
    return field_bounds(*view, field, search.filter);
  });
  if (candidate.seek_fields == 0) return;
  // The path's name is no field of the filter, so it counts for nothing beside another index.
  if (candidate.point_fields > path_field) --candidate.point_fields;
  if (candidate.seek_fields > path_field) --candidate.seek_fields;
  candidate.bounded_fields &= ~(std::uint32_t{1} << path_field);
  if (!leaves.paths.is_all()) candidate.bounded_fields |= std::uint32_t{2} << path_field;
  for (IndexAccess& access : candidate.plan.indexes) access.view = view;
  out.push_back(std::move(candidate));
}

}  // namespace

void add_wildcard_candidates(const Index& index, const RecordSearch& search,
                             std::vector<Candidate>& out) {
  if (search.filter.empty()) return;
  const WildcardKeys& keys = *wildcard_of(index);
  std::vector<std::string> paths;
  collect_paths(*search.filter.root(), "", paths);
  const std::size_t before = out.size();
  for (const std::string& path : paths) {
    if (std::ranges::count(path, '.') >= kMaxNesting) continue;
    if (const auto leaves = leaves_for(index, keys.scope(), FieldPath(path), search.filter)) {
      add_candidate(index, search, *leaves, out);
    }
  }
  if (out.size() == before && keys.path_field() != 0) {
    add_candidate(index, search, {.path = index.paths[keys.path_field() + 1]}, out);
  }
}

}  // namespace ostraca::shard
