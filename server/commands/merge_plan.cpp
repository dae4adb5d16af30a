#include "server/commands/merge_plan.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "server/clock.h"
#include "server/commands/write_request.h"
#include "server/query/collation.h"
#include "server/query/pipeline/time_series_options.h"

namespace ostraca {
namespace {

using query::FieldPath;
using query::WhenMatched;

bool includes(const std::vector<FieldPath>& paths, std::string_view dotted) {
  return std::ranges::count(paths, dotted, &FieldPath::dotted) != 0;
}

std::vector<DocumentView> first_batch(DocumentView reply) {
  return Fields(Fields(reply, "reply").document("cursor"), "cursor").documents("firstBatch");
}

// Empty if the collection is not sharded.
std::vector<FieldPath> shard_key_of(const Namespace& name, const PrimaryLink& link) {
  const Document reply = link.run(Document{
      {"find", "collections"}, {"filter", Document{{"_id", name.full()}}}, {"$db", "config"}});
  std::vector<FieldPath> paths;
  for (const DocumentView entry : first_batch(reply)) {
    if (entry["unsplittable"].truthy()) continue;
    for (const Element& field : Fields(entry, "collection").document("key")) {
      paths.emplace_back(field.name);
    }
  }
  return paths;
}

std::vector<Document> indexes_of(const Namespace& name, const PrimaryLink& link) {
  try {
    const Document reply =
        link.run(Document{{"listIndexes", name.collection()}, {"$db", name.database()}});
    const std::vector<DocumentView> indexes = first_batch(reply);
    return {indexes.begin(), indexes.end()};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNamespaceNotFound) throw;
    return {};
  }
}

std::vector<std::string> series_fields_of(const Namespace& name, const PrimaryLink& link) {
  const Document filter{{"name", name.collection()}, {"type", "timeseries"}};
  const Document reply =
      link.run(Document{{"listCollections", 1}, {"filter", filter}, {"$db", name.database()}});
  std::vector<std::string> fields;
  for (const DocumentView listed : first_batch(reply)) {
    const auto options = query::TimeSeriesOptions::parse(
        Fields(listed["options"].as_document(), "options").document("timeseries"));
    fields.emplace_back(options.time_field.as_string());
    if (options.meta_field.is_string()) fields.emplace_back(options.meta_field.as_string());
  }
  return fields;
}

void add_equality(Builder& filter, std::string_view path, Value value) {
  // Left bare, these two could be read as operators.
  if (value.is_document() || value.type() == Type::kRegex) {
    filter.add(path, Document{{"$eq", value}});
  } else {
    filter.add(path, value.is_missing() ? Value::null() : value);
  }
}

[[noreturn]] void fail_not_unique(bool is_router) {
  fail(ErrorCode{is_router ? 51190 : 51183},
       "$merge needs a unique index on exactly its 'on' fields, with the query's collation; they "
       "must include any shard key");
}

// An array if there is one on the way.
Value value_at(DocumentView document, const FieldPath& path) {
  Value value = document;
  for (std::size_t depth = 0; depth < path.size() && !value.is_array(); ++depth) {
    value = value.is_document() ? value.as_document()[path[depth]] : Value();
  }
  return value;
}

// What an insert does to a document, since an update by pipeline would not.
std::optional<Document> with_timestamps_filled(DocumentView row) {
  const auto is_empty = [](const Element& field) {
    return field.value.identical(ClusterTime()) && field.name != "_id";
  };
  if (std::ranges::none_of(row, is_empty)) return std::nullopt;
  Builder filled;
  for (const Element& field : row) {
    filled.add(field.name, is_empty(field) ? ClusterClock::wall_time() : field.value);
  }
  return filled.finish();
}

DocumentView pipeline_for(const query::Output& output) {
  static const Array merging{
      Document{{"$replaceWith", Document{{"$mergeObjects", Array{"$$ROOT", "$$new"}}}}}};
  static const Array replacing{Document{{"$replaceWith", "$$new"}}};
  switch (output.when_matched) {
    case WhenMatched::kMerge: return merging.view();
    case WhenMatched::kReplace: return replacing.view();
    default: return output.pipeline;
  }
}

}  // namespace

MergePlan::MergePlan(const query::Output& output, const Collator* collator, const PrimaryLink& link,
                     bool is_router)
    : output_(output),
      collator_(collator),
      on_(output.on),
      series_fields_(series_fields_of(output.target, link)) {
  if (!series_fields_.empty()) {
    if (on_.empty()) on_.emplace_back("_id");
    return;
  }
  std::vector<FieldPath> identity;
  if (is_router) identity = shard_key_of(output.target, link);
  const auto is_given = [this](const FieldPath& path) { return includes(on_, path.dotted()); };
  if (!on_.empty() && !std::ranges::all_of(identity, is_given)) fail_not_unique(is_router);
  if (!includes(identity, "_id")) identity.emplace_back("_id");
  if (on_.empty()) on_ = identity;
  if (on_.size() == identity.size() && std::ranges::all_of(identity, is_given)) return;
  require_unique_index(link, is_router);
}

void MergePlan::require_unique_index(const PrimaryLink& link, bool is_router) {
  std::vector<Document> indexes = indexes_of(output_.target, link);
  std::erase_if(indexes, [this](const Document& index) { return !suits(index); });
  if (indexes.empty()) fail_not_unique(is_router);
  allows_null_ =
      std::ranges::any_of(indexes, [](const Document& index) { return !index["sparse"].truthy(); });
}

bool MergePlan::suits(DocumentView index) const {
  const Fields fields(index, "index");
  if (!index["unique"].truthy() || fields.has("partialFilterExpression")) return false;
  if (query::parse_collation(fields.document_or_empty("collation")) != collator_) return false;
  const DocumentView key = fields.document("key");
  return key.count() == on_.size() &&
         std::ranges::all_of(on_, [key](const FieldPath& path) { return key.has(path.dotted()); });
}

Document MergePlan::filter_for(DocumentView row) const {
  Builder filter;
  for (const FieldPath& path : on_) {
    const Value value = value_at(row, path);
    if (value.is_array()) fail(ErrorCode{51185}, "$merge met an array in '{}'", path.dotted());
    if (value.type() == Type::kUndefined || (value.is_nullish() && !allows_null_)) {
      fail(ErrorCode{51132}, "$merge needs a value in '{}'", path.dotted());
    }
    add_equality(filter, path.dotted(), value);
  }
  if (!output_.on.empty()) return filter.finish();
  // By its _id alone, each measurement would be sought in every bucket.
  for (const std::string& field : series_fields_) {
    if (field != "_id" && !row[field].is_nullish()) add_equality(filter, field, row[field]);
  }
  return filter.finish();
}

void MergePlan::check_reply(DocumentView reply, std::int64_t count) const {
  if (output_.when_not_matched == query::WhenNotMatched::kFail && reply["n"].to_long() < count) {
    fail(ErrorCode{13113}, "$merge found no match for a document in {}", output_.target.full());
  }
  if (output_.when_matched != WhenMatched::kFail || inserts_only()) return;
  if (std::cmp_less(Fields(reply, "reply").array_or_empty("upserted").count(), count)) {
    fail(ErrorCode::kDuplicateKey, "$merge found a match for a document in {}",
         output_.target.full());
  }
}

void MergePlan::add_pipeline(DocumentView row, Builder& statement) const {
  const std::optional<Document> filled = with_timestamps_filled(row);
  if (filled) row = *filled;
  statement.add("u", Value::array(pipeline_for(output_))).open_document("c").add("new", row);
  Arena arena;
  for (const auto& [name, value] : output_.variables)
    statement.add(name, value.evaluate(row, arena));
  statement.close();
}

void MergePlan::push_entry(DocumentView row, Builder& batch) const {
  Document with_id;
  if (!row.has("_id") && includes(on_, "_id")) row = with_id = with_generated_id(row);
  const Document filter = filter_for(row);
  if (inserts_only()) {
    batch.push(row);
    return;
  }
  const bool inserts = output_.when_not_matched == query::WhenNotMatched::kInsert;
  batch.push_document().add("q", filter).add("upsert", inserts);
  if (output_.when_matched == WhenMatched::kReplace && !row.front().name.starts_with('$')) {
    batch.add("u", row);
  } else {
    add_pipeline(row, batch);
    batch.add("upsertSupplied", inserts);
  }
  // An _id is unique under the target's own collation, whose index only that collation can use.
  const bool is_by_id = on_.size() == 1 && includes(on_, "_id");
  if (collator_ != nullptr || !is_by_id) batch.add("collation", query::collation_spec(collator_));
  batch.close();
}

}  // namespace ostraca
