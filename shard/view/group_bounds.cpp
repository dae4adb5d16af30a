#include "shard/view/group_bounds.h"

#include <algorithm>

#include "server/query/match/bounds.h"
#include "server/query/pipeline/group_table.h"
#include "server/query/pipeline/materialization.h"
#include "server/query/pipeline/selecting_stages.h"

namespace ostraca::shard {
namespace {

using cluster::KeyRange;
using query::Interval;
using query::IntervalSet;

// A further field is left to the filter if it would multiply the ranges beyond this.
constexpr std::size_t kMaxCombinations = 16'384;

constexpr std::string_view kRenamingStages[] = {"$project", "$set", "$addFields"};
constexpr std::size_t kMaxAliases = 8;

// Where a stage's output has what its input has at each of these paths.
std::vector<std::string> follow(const query::Stage& stage, const std::vector<std::string>& paths) {
  Builder explained;
  stage.explain(explained);
  const auto [name, spec] = explained.finish_view().front();
  const bool renames = std::ranges::count(kRenamingStages, name) != 0 && spec.is_document();
  std::vector<std::string> followed;
  for (const std::string& path : paths) {
    if (stage.preserves(path)) followed.push_back(path);
    for (const auto& [field, value] : renames ? spec.as_document() : DocumentView()) {
      if (!value.is_string() || !value.as_string().starts_with('$')) continue;
      const std::string_view copied = value.as_string().substr(1);
      if (field.find('.') != field.npos || !query::is_within(path, copied)) continue;
      followed.push_back(std::string(field) + path.substr(copied.size()));
    }
  }
  if (followed.size() > kMaxAliases) followed.resize(kMaxAliases);
  return followed;
}

class BoundsFinder {
 public:
  BoundsFinder(const query::Materialization& plan, std::span<const query::StagePtr> stages)
      : parts_(plan.group().key), collator_(plan.collator()), stages_(stages) {}

  std::vector<KeyRange> find() {
    if (!parts_.front().name.empty()) {
      const IntervalSet ids = intervals_of("_id");
      if (ids.only_points()) return by_whole_ids(ids);
    }
    return by_parts();
  }

  Document explained() { return explained_.finish(); }

 private:
  IntervalSet intervals_of(std::string_view dotted_path) const {
    IntervalSet values = IntervalSet::all();
    std::vector<std::string> aliases{std::string(dotted_path)};
    for (auto stage = stages_.begin(); stage != stages_.end() && !aliases.empty(); ++stage) {
      const auto* match = query::stage_as<query::MatchStage>(*stage);
      if (match == nullptr) {
        aliases = follow(**stage, aliases);
        continue;
      }
      for (const std::string& alias : aliases) {
        const query::FieldPath path(alias);
        const query::KeyField field{.path = path, .collator = collator_};
        values = values.intersected(query::bounds_for(match->filter(), field).keys);
      }
    }
    return values;
  }

  void explain(std::string_view path, const IntervalSet& values) {
    explained_.open_array(path);
    for (const Interval& interval : values.intervals()) explained_.push(interval.to_string());
    explained_.close();
  }

  std::vector<KeyRange> by_whole_ids(const IntervalSet& ids) {
    explain("_id", ids);
    std::vector<KeyRange> ranges;
    for (const Interval& point : ids.intervals()) {
      const Value id = point.low().value;
      if (!id.is_document()) continue;
      std::string key;
      for (const auto& part : parts_) {
        append_key(key, id.as_document()[part.name], Direction::kAscending, collator_);
      }
      ranges.push_back({key, key + kAfterAnyField});
    }
    return ranges;
  }

  std::vector<KeyRange> by_parts() {
    std::vector<KeyRange> ranges{{"", {kAfterAnyField}}};
    for (const auto& part : parts_) {
      const std::string path = part.name.empty() ? "_id" : "_id." + std::string(part.name);
      IntervalSet values = intervals_of(path);
      const std::size_t combinations = ranges.size() * values.intervals().size();
      if (values.is_all() || (ranges.size() > 1 && combinations > kMaxCombinations)) break;
      explain(path, values);
      // Bounds have null for a missing field, where the key of a group has undefined.
      if (values.contains(encode_key(Value::null()))) {
        values = values.united(IntervalSet({Interval::point(Value::undefined())}));
      }
      ranges = narrow(ranges, values);
      if (!values.only_points()) break;
    }
    return ranges;
  }

  // Each range holds the keys that start with its `min`.
  static std::vector<KeyRange> narrow(const std::vector<KeyRange>& ranges,
                                      const IntervalSet& values) {
    std::vector<KeyRange> narrowed;
    for (const KeyRange& range : ranges) {
      for (const Interval& interval : values.intervals()) {
        narrowed.push_back({range.min + interval.start(), range.min + interval.stop()});
      }
    }
    return narrowed;
  }

  const std::vector<query::GroupSpec::KeyPart>& parts_;
  const Collator* collator_;
  std::span<const query::StagePtr> stages_;
  Builder explained_;
};

}  // namespace

GroupBounds::GroupBounds(const query::Materialization& plan,
                         std::span<const query::StagePtr> later_stages) {
  BoundsFinder finder(plan, later_stages);
  std::vector<KeyRange> ranges = finder.find();
  std::ranges::sort(ranges, {}, &KeyRange::min);
  for (KeyRange& range : ranges) keys.add(std::move(range));
  explained = finder.explained();
}

}  // namespace ostraca::shard
