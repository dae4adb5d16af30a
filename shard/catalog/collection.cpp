#include "shard/catalog/collection.h"

#include <algorithm>

#include "proto/fields.h"
#include "server/query/pipeline/materialization.h"
#include "shard/catalog/time_series.h"
#include "shard/catalog/validation.h"

namespace ostraca::shard {
namespace {

constexpr std::string_view kCopyPrefix = "system.resharding.";

Value table_value(TableId table) { return static_cast<std::int64_t>(table); }
TableId table_field(const Fields& fields) { return static_cast<TableId>(fields.integer("table")); }

}  // namespace

const Index* Collection::find_index(std::string_view index_name) const {
  const auto found = std::ranges::find(indexes, index_name, &Index::name);
  return found == indexes.end() ? nullptr : &*found;
}

bool Collection::views_read(std::string_view dotted_path) const {
  return std::ranges::any_of(rollups, [dotted_path](const Rollup& rollup) {
    return rollup.plan->needed().overlaps(dotted_path);
  });
}

std::vector<TableId> Collection::tables() const {
  std::vector<TableId> all{table, segment_table};
  if (is_capped()) all.push_back(cap_table);
  for (const Index& index : indexes) all.push_back(index.table);
  for (const Rollup& rollup : rollups) {
    if (rollup.is_kept()) all.push_back(rollup.table);
  }
  return all;
}

void Collection::keep_usage_of(const Collection& earlier) {
  for (Index& index : indexes) {
    const auto same = std::ranges::find(earlier.indexes, index.table, &Index::table);
    // As in MongoDB, hiding an index or showing it again starts a new count.
    if (same != earlier.indexes.end() && same->hidden == index.hidden) index.usage = same->usage;
  }
}

RecordId Collection::clustered_id(Value id) const {
  std::string key;
  append_key(key, id, Direction::kAscending, id_index().collator);
  return RecordId::of_key(key);
}

// A clustered index shows the collection's expiry as its own, and is swept like any other.
void Collection::set_options(DocumentView changed) {
  options = Document(changed);
  if (!is_clustered()) return;
  Index index(id_index_spec(options), table);
  index.usage = id_index().usage;
  indexes.front() = std::move(index);
}

Namespace name_of_copy(const Namespace& original) {
  return {original.database(), std::string(kCopyPrefix).append(original.collection())};
}

Namespace name_of_original(const Namespace& copy) {
  return {copy.database(), copy.collection().substr(kCopyPrefix.size())};
}

bool is_name_of_copy(const Namespace& name) { return name.collection().starts_with(kCopyPrefix); }

Document id_index_spec(DocumentView options) {
  const Value clustered = options["clusteredIndex"];
  if (clustered.is_missing()) {
    return {{"v", 2},
            {"key", Document{{"_id", 1}}},
            {"name", "_id_"},
            {"collation", options["collation"]}};
  }
  const Value seconds = options["expireAfterSeconds"];
  Builder spec;
  spec.add_all(clustered.as_document()).add("collation", options["collation"]);
  return spec
      .add("expireAfterSeconds",
           seconds.is_number() ? Value::narrowest(seconds.to_long()) : Value())
      .add("clustered", true)
      .finish();
}

Document Collection::encode() const {
  Builder out;
  out.add("ns", name.full()).add("uuid", uuid).add("options", options);
  if (is_capped()) out.add("capTable", table_value(cap_table));
  out.add("segmentTable", table_value(segment_table));
  out.add("table", table_value(table)).open_array("indexes");
  for (const Index& index : indexes) {
    out.push(Document{{"spec", index.spec},
                      {"table", table_value(index.table)},
                      {"ready", index.ready},
                      {"converted", index.is_converted()},
                      {"multikey", std::int64_t{index.multikey_fields}}});
  }
  out.close().open_array("rollups");
  for (const Rollup& rollup : rollups) {
    out.push(Document{
        {"spec", rollup.spec}, {"table", table_value(rollup.table)}, {"ready", rollup.ready}});
  }
  return out.close().finish();
}

Collection Collection::decode(DocumentView stored) {
  const Fields fields(stored, "collection");
  Collection collection{.name = Namespace::parse(fields.string("ns")),
                        .uuid = fields.uuid("uuid"),
                        .options = Document(fields.document("options")),
                        .table = table_field(fields)};
  collection.cap_table = static_cast<TableId>(fields.optional_integer("capTable").value_or(0));
  collection.segment_table = static_cast<TableId>(fields.integer("segmentTable"));
  for (const DocumentView entry : fields.documents("indexes")) {
    const Fields index_fields(entry, "index");
    Index& index =
        collection.indexes.emplace_back(index_fields.document("spec"), table_field(index_fields));
    if (index_fields.flag("converted")) index.mark_converted();
    index.ready = index_fields.flag("ready");
    index.multikey_fields = static_cast<std::uint32_t>(index_fields.integer("multikey"));
  }
  for (const DocumentView entry : fields.documents("rollups")) {
    const Fields rollup_fields(entry, "rollup");
    Rollup& rollup = collection.rollups.emplace_back(rollup_fields.document("spec"));
    rollup.table = table_field(rollup_fields);
    rollup.ready = rollup_fields.flag("ready");
  }
  collection.validation = Validation::of(collection.options);
  collection.series = TimeSeries::of(collection);
  return collection;
}

}  // namespace ostraca::shard
