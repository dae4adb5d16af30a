#include "server/query/pipeline/metadata_stages.h"

#include "server/query/match/searches.h"
#include "server/query/metadata.h"
#include "server/query/pipeline/selecting_stages.h"
#include "server/query/pipeline/transform_stages.h"

namespace ostraca::query {
namespace {

// Runs a stage that may drop the hidden field, and puts the field back.
class KeepMetadata final : public TransformStage {
 public:
  explicit KeepMetadata(std::shared_ptr<const TransformStage> inner)
      : TransformStage({}, {}), inner_(std::move(inner)) {}

  bool apply(DocumentView document, Builder& out, Arena& scratch) const override {
    Builder built;
    if (!inner_->apply(document, built, scratch)) return false;
    add_with_metadata(built.finish_view(), metadata_of(document), out);
    return true;
  }
  void trace_needs(NeededFields& needed) const override {
    const MetadataSet read_later = needed.metadata();
    inner_->trace_needs(needed);
    needed.add_metadata(read_later);
  }
  bool is_one_to_one() const override { return inner_->is_one_to_one(); }
  void explain(Builder& out) const override { inner_->explain(out); }

 private:
  std::shared_ptr<const TransformStage> inner_;
};

// Runs a filter that looks at all of a document's fields, without showing it the hidden one.
class MatchVisible final : public TransformStage {
 public:
  explicit MatchVisible(std::shared_ptr<const MatchStage> inner)
      : TransformStage({}, {}), inner_(std::move(inner)) {}

  bool apply(DocumentView document, Builder& out, Arena&) const override {
    Builder visible;
    add_without_metadata(document, visible);
    if (!inner_->filter().matches(visible.finish_view())) return false;
    out.add_all(document);
    return true;
  }
  void trace_needs(NeededFields& needed) const override { inner_->trace_needs(needed); }
  bool is_one_to_one() const override { return false; }
  void explain(Builder& out) const override { inner_->explain(out); }

 private:
  std::shared_ptr<const MatchStage> inner_;
};

class DropMetadata final : public TransformStage {
 public:
  DropMetadata() : TransformStage("$_internalDropMetadata", DocumentView()) {}

  bool apply(DocumentView document, Builder& out, Arena&) const override {
    add_without_metadata(document, out);
    return true;
  }
  bool only_selects() const override { return true; }
};

// Notes the values by which the sort before it placed each document.
class NoteSortKey final : public TransformStage {
 public:
  NoteSortKey(std::shared_ptr<const SortPattern> sort, const Collator* collator)
      : TransformStage("$_internalNoteSortKey", sort->spec()),
        sort_(std::move(sort)),
        collator_(collator) {}

  bool apply(DocumentView document, Builder& out, Arena&) const override {
    std::string least;
    Builder chosen;
    for_each_key(document, sort_->paths(), [&](std::span<const Value> values) {
      std::string key;
      Builder array;
      for (std::size_t field = 0; field < values.size(); ++field) {
        const Value value = values[field].is_missing() ? Value::null() : values[field];
        append_key(key, value, sort_->direction(field), collator_);
        array.push(value);
      }
      if (!least.empty() && key >= least) return;
      least = std::move(key);
      chosen = std::move(array);
    });
    add_with_metadata(document, Document{{name_of(Meta::kSortKey), chosen.finish_array()}}, out);
    return true;
  }
  void trace_needs(NeededFields& needed) const override { sort_->add_needed_fields(needed); }

 private:
  std::shared_ptr<const SortPattern> sort_;
  const Collator* collator_;
};

NeededFields read_by(const Stage& stage) {
  NeededFields needed;
  stage.trace_needs(needed);
  return needed;
}

// The position after the last stage that reads any metadata, or zero.
std::size_t end_of_readers(const Stages& stages) {
  std::size_t end = stages.size();
  while (end > 0 && read_by(*stages[end - 1]).metadata() == 0) --end;
  return end;
}

bool has_search(const ScanRequest* scan, Test test) {
  return scan != nullptr && scan->filter && find_search(*scan->filter, test) != nullptr;
}

MetadataSet supplied_by(const ScanRequest* scan) {
  if (has_search(scan, Test::kText)) return set_of(Meta::kTextScore);
  if (!has_search(scan, Test::kNear)) return 0;
  return set_of(Meta::kGeoNearDistance) | set_of(Meta::kGeoNearPoint);
}

}  // namespace

void carry_metadata(Stages& stages) {
  const std::size_t readers_end = end_of_readers(stages);
  for (std::size_t index = 0; index + 1 < readers_end; ++index) {
    StagePtr& stage = stages[index];
    if (const auto* transform = stage_as<TransformStage>(stage)) {
      stage = std::make_shared<KeepMetadata>(share(transform));
    } else if (const auto* match = stage_as<MatchStage>(stage)) {
      const NeededFields read = read_by(*match);
      if (!read.needs_everything() || read.metadata() != 0) continue;
      stage = std::make_shared<MatchVisible>(share(match));
    }
  }
}

void route_metadata(ScanRequest* scan, Stages& stages, const Environment& environment,
                    bool may_read) {
  const bool is_near = has_search(scan, Test::kNear);
  if (!may_read && !is_near) return;
  MetadataSet reads = scan != nullptr && scan->sort ? scan->sort->metadata() : 0;
  if (is_near && !scan->sort) {
    // Saying so has a router merge the shards' rows by their distances.
    scan->sort = std::make_shared<SortPattern>(nearest_first(), nullptr);
    reads |= set_of(Meta::kGeoNearDistance);
  }
  for (const StagePtr& stage : stages) reads |= read_by(*stage).metadata();
  if (reads == 0) return;

  const std::size_t readers_end = end_of_readers(stages);
  carry_metadata(stages);
  MetadataSet supplied = supplied_by(scan);
  Stages routed;
  const auto note_sort = [&](const std::shared_ptr<const SortPattern>& sort) {
    if (sort == nullptr || !has(reads, Meta::kSortKey)) return;
    routed.push_back(std::make_shared<NoteSortKey>(sort, environment.collator));
    supplied |= set_of(Meta::kSortKey);
  };
  if (scan != nullptr) note_sort(scan->sort);
  for (std::size_t index = 0; index < readers_end; ++index) {
    routed.push_back(stages[index]);
    if (const auto* sort = stage_as<SortStage>(stages[index])) note_sort(sort->pattern());
  }
  if (const std::optional<Error> lack = lack_of_metadata(reads, supplied)) {
    if (scan == nullptr) throw Error(*lack);
    // The name may turn out to be that of a view, whose stages supply it.
    stages.insert(stages.begin(),
                  make_failing_stage("$_internalNoMetadata", DocumentView(), *lack));
    return;
  }
  routed.push_back(std::make_shared<DropMetadata>());
  routed.insert(routed.end(), stages.begin() + std::ptrdiff_t(readers_end), stages.end());
  stages = std::move(routed);
  if (scan != nullptr) scan->metadata = reads;
}

}  // namespace ostraca::query
