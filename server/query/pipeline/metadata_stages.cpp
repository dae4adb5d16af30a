#include "server/query/pipeline/metadata_stages.h"

#include <algorithm>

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
    const DocumentView result = built.finish_view();
    add_with_metadata(result, has_metadata(result) ? DocumentView() : metadata_of(document), out);
    return true;
  }
  void trace_needs(NeededFields& needed) const override {
    inner_->trace_needs(needed);
    needed.add(kMetadataField);
  }
  bool is_one_to_one() const override { return inner_->is_one_to_one(); }
  void explain(Builder& out) const override { inner_->explain(out); }

 private:
  std::shared_ptr<const TransformStage> inner_;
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

MetadataSet read_by(const Stage& stage) {
  NeededFields needed;
  stage.trace_needs(needed);
  return needed.metadata();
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
  std::size_t readers_end = 0;
  for (std::size_t index = 0; index < stages.size(); ++index) {
    const MetadataSet read = read_by(*stages[index]);
    if (read != 0) readers_end = index + 1;
    reads |= read;
  }
  if (reads == 0) return;

  MetadataSet supplied = supplied_by(scan);
  Stages routed;
  const auto note_sort = [&](const std::shared_ptr<const SortPattern>& sort) {
    if (sort == nullptr || !has(reads, Meta::kSortKey)) return;
    routed.push_back(std::make_shared<NoteSortKey>(sort, environment.collator));
    supplied |= set_of(Meta::kSortKey);
  };
  if (scan != nullptr) note_sort(scan->sort);
  for (std::size_t index = 0; index < readers_end; ++index) {
    const StagePtr& stage = stages[index];
    const auto* transform = index + 1 < readers_end ? stage_as<TransformStage>(stage) : nullptr;
    routed.push_back(transform ? std::make_shared<KeepMetadata>(share(transform)) : stage);
    if (const auto* sort = stage_as<SortStage>(stage)) note_sort(sort->pattern());
  }
  require_metadata(reads, supplied);
  routed.push_back(std::make_shared<DropMetadata>());
  routed.insert(routed.end(), stages.begin() + std::ptrdiff_t(readers_end), stages.end());
  stages = std::move(routed);
  if (scan != nullptr) scan->metadata = reads;
}

}  // namespace ostraca::query
