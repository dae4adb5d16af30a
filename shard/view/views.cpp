#include "shard/view/views.h"

#include <algorithm>
#include <map>
#include <utility>

#include "server/query/pipeline/materializable.h"
#include "server/query/pipeline/raw_bucket_name.h"
#include "shard/index/documents.h"

namespace ostraca::shard {
namespace {

constexpr int kMaxViewDepth = 20;
constexpr std::size_t kMaxPipelineBytes = 16'000'000;
constexpr std::size_t kMaxMaterializedViews = 32;  // On one collection.
constexpr ErrorCode kViewPipelineTooLarge{195};

constexpr std::string_view kRefusedStages[] = {"$out", "$merge", "$changeStream"};

DocumentView collation_of(const View& view) {
  return Fields(view.options, "view").document_or_empty("collation");
}

void require_same_collation(const View& outer, const View& inner) {
  if (collation_of(outer).bytes() == collation_of(inner).bytes()) return;
  fail(ErrorCode::kOptionNotSupportedOnView, "The view {} has another collation than the view {}",
       outer.name.full(), inner.name.full());
}

// How much a view stands for, together with those that it reads.
struct Extent {
  int depth = 0;
  std::size_t bytes = 0;

  void add(const View& view) {
    for (const Element& stage : view.stages()) bytes += stage.value.as_document().byte_size();
    if (++depth > kMaxViewDepth) {
      fail(ErrorCode::kViewDepthLimitExceeded, "Views may be at most {} deep", kMaxViewDepth);
    }
    if (bytes > kMaxPipelineBytes) {
      fail(kViewPipelineTooLarge, "The stages of a view may take at most {} bytes",
           kMaxPipelineBytes);
    }
  }
};

// Opens every name that the new definition leads to, so that no other can close a cycle meanwhile.
class DependencyCheck {
 public:
  DependencyCheck(Writer& writer, const View& root) : writer_(writer), root_(root) {}

  Extent measure(const View& view, Extent above = {}) {
    above.add(view);
    Extent extent;
    for (const std::string& read : view.reads) {
      const Extent below = measure_name(read, above);
      extent = {std::max(extent.depth, below.depth), std::max(extent.bytes, below.bytes)};
    }
    extent.add(view);
    return extent;
  }

 private:
  Extent measure_name(const std::string& collection, Extent above) {
    if (collection == root_.name.collection()) {
      fail(ErrorCode::kGraphContainsCycle, "The view {} would read itself", root_.name.full());
    }
    if (const auto known = measured_.find(collection); known != measured_.end()) {
      return known->second;
    }
    const std::shared_ptr<const View> view = writer_.open({root_.name.database(), collection}).view;
    if (!view) return {};
    require_same_collation(root_, *view);
    return measured_[collection] = measure(*view, above);
  }

  Writer& writer_;
  const View& root_;
  std::map<std::string, Extent> measured_;
};

std::vector<std::string> check_pipeline(const View& view) {
  for (const Element& stage : view.stages()) {
    const std::string_view name = stage.value.as_document().front().name;
    if (std::ranges::count(kRefusedStages, name) == 0) continue;
    fail(ErrorCode::kOptionNotSupportedOnView, "A view cannot have the stage {}", name);
  }
  query::refuse_raw_buckets(view.source(), "A view");
  query::Environment environment{.ns = view.source()};
  prepare_environment(environment, {}, {}, collation_of(view));
  std::vector<std::string> reads{std::string(environment.ns.collection())};
  for (const Namespace& other :
       query::Pipeline::parse(view.stages(), environment).other_namespaces()) {
    if (other.database() == view.name.database()) reads.emplace_back(other.collection());
  }
  return reads;
}

void check_materializable(Writer& writer, const View& view) {
  std::optional<std::string> reason = query::why_not_materializable(view.stages());
  const Namespace source = view.source();
  if (writer.open(source).view) reason = fmt::format("its source {} is a view", source.full());
  if (source.collection().starts_with("system.")) reason = "its source is a system collection";
  const auto others = writer.engine().catalog().list_materialized(source);
  const auto is_other = [&view](const auto& listed) { return listed->name != view.name; };
  if (std::cmp_greater_equal(std::ranges::count_if(others, is_other), kMaxMaterializedViews)) {
    reason = fmt::format("{} already has {} such views", source.full(), kMaxMaterializedViews);
  }
  if (!reason) return;
  fail(ErrorCode::kOptionNotSupportedOnView, "The view {} cannot be materialized: {}",
       view.name.full(), *reason);
}

// For a view as it was before this step, or as it is now.
void update_source(Writer& writer, const std::shared_ptr<const View>& changed) {
  if (!changed || !changed->is_materialized()) return;
  const Namespace source = changed->source();
  auto views = writer.engine().catalog().list_materialized(source);
  views.push_back(changed);
  std::vector<Document> specs;
  for (const auto& listed : views) {
    const View* view = writer.open(listed->name).view.get();
    if (view == nullptr || !view->is_materialized() || view->source() != source) continue;
    specs.push_back(view->rollup_spec());
  }
  keep_rollups(writer, source, specs);
}

void remove_view(Writer& writer, const Namespace& name) {
  const std::shared_ptr<const View> dropped = writer.open(name).view;
  writer.drop_view(name);
  update_source(writer, dropped);
}

// `listed` is empty for a view that is gone.
void update_listing(Writer& writer, const Namespace& view, DocumentView listed) {
  const Namespace name(view.database(), kViewsCollection);
  const std::shared_ptr<const Collection> collection = writer.open(name).collection;
  const std::optional<RecordId> id =
      collection ? find_record_id(writer, *collection, view.full()) : std::nullopt;
  if (!id) {
    if (!listed.empty()) insert_document(writer, name, listed);
    return;
  }
  std::string record;
  const std::optional<DocumentView> old = lock_record(writer, *collection, *id, record);
  if (!old) return;
  if (listed.empty()) return erase_document(writer, name, *id, *old);
  replace_document(writer, name, *id, *old, listed);
}

}  // namespace

void define_view(Writer& writer, const Namespace& name, DocumentView options) {
  if (writer.in_transaction()) {
    fail(ErrorCode::kOperationNotSupportedInTransaction, "A transaction cannot create a view");
  }
  if (name.collection().starts_with("system.")) {
    fail(ErrorCode::kInvalidNamespace, "A view cannot have the system name {}", name.full());
  }
  View view{name, Document(options)};
  view.reads = check_pipeline(view);
  DependencyCheck(writer, view).measure(view);
  if (view.is_materialized()) check_materializable(writer, view);
  update_listing(writer, name, Builder().add("_id", name.full()).add_all(options).finish());
  const std::shared_ptr<const View> replaced = writer.open(name).view;
  writer.set_view(std::move(view));
  update_source(writer, replaced);
  update_source(writer, writer.open(name).view);
}

void drop_view(Writer& writer, const Namespace& name) {
  update_listing(writer, name, {});
  remove_view(writer, name);
}

void drop_all_views(Writer& writer, std::string_view database) {
  for (const auto& view : writer.engine().catalog().list_views(database)) {
    if (writer.open(view->name).view) remove_view(writer, view->name);
  }
}

void keep_rollups(Writer& writer, const Namespace& source, std::span<const Document> specs) {
  const CatalogEntry& entry = writer.open(source);
  if (!entry.collection) return;
  Collection collection = *entry.collection;
  if (assign_specs(collection.rollups, specs)) writer.copy_collection(std::move(collection));
}

// A view may have been defined before those that it reads, so the checks are made again.
ResolvedView resolve_view(const Engine& engine, const ReadView& read) {
  std::vector<std::shared_ptr<const View>> chain;
  Extent extent;
  for (auto view = read.entry.view; view;
       view = engine.entry_at(read.snapshot, view->source()).view) {
    require_same_collation(*read.entry.view, *view);
    extent.add(*view);
    chain.push_back(view);
  }
  ResolvedView resolved{.collection = chain.back()->source(),
                        .collation = Document(collation_of(*chain.front()))};
  resolved.reads.push_back(resolved.collection);
  Builder stages;
  if (chain.back()->is_materialized()) {
    stages.push(Document{{query::kMaterializedStage, chain.back()->name.collection()}});
  }
  for (auto view = chain.rbegin(); view != chain.rend(); ++view) {
    push_after_view(stages, (*view)->stages());
    for (const std::string& other : std::span((*view)->reads).subspan(1)) {
      resolved.reads.emplace_back(resolved.collection.database(), other);
    }
  }
  resolved.stages = stages.finish();
  return resolved;
}

}  // namespace ostraca::shard
