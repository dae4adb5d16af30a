#include <algorithm>
#include <unordered_map>

#include "proto/key.h"
#include "server/query/changes/stages.h"
#include "server/query/field_path.h"
#include "server/query/pipeline/catalog_stage.h"
#include "server/query/pipeline/pipeline.h"
#include "server/query/pipeline/stage_source.h"
#include "server/query/pipeline/subquery.h"

namespace ostraca::query {
namespace {

constexpr std::string_view kFullDocument = "fullDocument";
constexpr std::size_t kMaxKeysAtOnce = 256;
constexpr std::size_t kMaxFoundBytes = std::size_t{16} << 20;

bool is_update(const Row& row) { return row.document["operationType"].identical("update"); }

DocumentView key_of(const Row& row) { return row.document["documentKey"].as_document(); }

bool have_same_names(DocumentView left, DocumentView right) {
  return std::ranges::equal(left, right, {}, &Element::name, &Element::name);
}

// The keys have the same fields. It may match more documents than they name.
Document make_search(std::span<const DocumentView> keys) {
  Builder stages;
  stages.push_document().open_document("$match");
  for (const auto& [name, value] : keys.front()) {
    stages.open_document(name);
    if (keys.size() == 1) {
      stages.add("$eq", value);
    } else {
      stages.open_array("$in");
      for (const DocumentView key : keys) stages.push(key[name]);
      stages.close();
    }
    stages.close();
  }
  return stages.close().close().finish();
}

// One search serves a run of events. Its results are dropped with the batch of input that they were
// for, since a document must not be older than its event.
class UpdateLookupSource final : public StreamingSource {
 public:
  explicit UpdateLookupSource(Opening& opening) : StreamingSource("UPDATE_LOOKUP", opening) {}

 private:
  std::size_t process(std::span<const Row> rows, Batch& out) override {
    const Row& row = rows.front();
    if (!is_update(row)) {
      out.rows.push_back(row);
      return 1;
    }
    if (served_ == 0 && !search(rows)) search(rows.first(1));
    --served_;

    std::string key;
    for (const Element& field : key_of(row)) append_key(key, field.value);
    const auto found = found_.find(key);
    const Value document = found == found_.end() ? Value::null() : Value(found->second);
    for (const auto& [name, value] : row.document) {
      built_.add(name, name == kFullDocument ? document : value);
    }
    emit_row(built_, out, row.sort_key);
    return 1;
  }

  // Returns false if the documents of several events are too large to hold together.
  bool search(std::span<const Row> rows) {
    const Value ns = rows.front().document["ns"];
    const Value uuid = rows.front().document[kFullDocument];
    std::vector<DocumentView> keys;
    for (const Row& row : rows.first(std::min(rows.size(), kMaxKeysAtOnce))) {
      if (!is_update(row)) continue;
      if (!row.document["ns"].identical(ns) || !row.document[kFullDocument].identical(uuid)) break;
      if (!keys.empty() && !have_same_names(keys.front(), key_of(row))) break;
      keys.push_back(key_of(row));
    }
    const Namespace name(ns.as_document()["db"].as_string(), ns.as_document()["coll"].as_string());
    const Subquery query(nested_environment(environment(), name), make_search(keys));
    const std::unique_ptr<Source> source = query.open();

    found_.clear();
    std::size_t bytes = 0;
    for (RowReader documents(*source); const Row* row = documents.peek(); documents.pop()) {
      bytes += row->document.byte_size();
      if (bytes > kMaxFoundBytes && keys.size() > 1) return false;
      std::string key;
      for (const Element& field : keys.front()) {
        append_key(key, FieldPath(field.name).lookup(row->document));
      }
      found_.try_emplace(std::move(key), row->document);
    }
    if (uuid.is_uuid() && !found_.empty() && !has_uuid(name, uuid, rows.front())) found_.clear();
    served_ = keys.size();
    return true;
  }

  // Asked after the search: a collection that has the name then as well had it in between.
  bool has_uuid(const Namespace& name, Value uuid, const Row& event) {
    const Document concern{{"afterClusterTime", event.document["clusterTime"]}};
    bool same = false;
    for_each_row(*environment().collections->provide({name, kDescribeSource, concern}),
                 [&](const Row& listed) {
                   same = listed.document["info"].as_document()["uuid"].identical(uuid);
                 });
    return same;
  }

  std::unordered_map<std::string, Document> found_;  // By the encoded values of the document key.
  std::size_t served_ = 0;                           // How many more update events they are for.
  Builder built_;
};

// It runs on the merger, since the document may have moved to another shard.
class UpdateLookupStage final : public Stage {
 public:
  UpdateLookupStage() : Stage("$changeStream", {}) {}

  std::optional<Halves> halves() const override { return only_on_merger(); }
  void trace_needs(NeededFields& needed) const override { needed.add_everything(); }
  bool preserves(std::string_view path) const override { return !is_within(path, kFullDocument); }
  std::unique_ptr<Source> open(Opening opening) const override {
    return std::make_unique<UpdateLookupSource>(opening);
  }
};

}  // namespace

StagePtr make_update_lookup_stage() { return std::make_shared<UpdateLookupStage>(); }

}  // namespace ostraca::query
