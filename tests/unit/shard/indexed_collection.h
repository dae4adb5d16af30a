#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "proto/json.h"
#include "shard/index/build.h"
#include "shard/index/documents.h"
#include "shard/index/entries.h"
#include "shard/index/spec.h"
#include "shard/planner/records.h"
#include "tests/unit/shard/lone_engine.h"

namespace ostraca::test {

// One collection on a real engine. Threads may share it.
class IndexedCollection : public LoneEngine {
 public:
  const Namespace name{"test", "c"};

  shard::ReadView read() { return engine().read(name); }

  void insert(DocumentView document) {
    write([&](shard::Writer& writer) { shard::insert_document(writer, name, document); });
  }
  void insert(const std::vector<Document>& documents) {
    Stamp stamp;
    shard::Writer writer(engine(), stamp);
    writer.run(documents.size(),
               [&](std::size_t i) { shard::insert_document(writer, name, documents[i]); });
    engine().wait(stamp);
  }

  // Replaces the document with this _id, or erases it if `replacement` is empty.
  void change(Value id, DocumentView replacement = {}) {
    write([&](shard::Writer& writer) {
      const auto collection = writer.open(name).collection;
      const auto record = shard::find_record_id(writer, *collection, id);
      if (!record) return;
      std::string old;
      const DocumentView document = shard::lock_record(writer, *collection, *record, old).value();
      if (replacement.empty()) return shard::erase_document(writer, name, *record, document);
      shard::replace_document(writer, name, *record, document, replacement);
    });
  }

  void create_index(std::string_view json) {
    Stamp stamp;
    shard::build_indexes(engine(), stamp, name, {shard::normalize_index_spec(parse_json(json))},
                         [](shard::Writer&) {});
    engine().wait(stamp);
  }

  // Whether each index has just the entries that the records call for.
  bool indexes_are_exact() {
    const shard::ReadView view = read();
    return std::ranges::all_of(view.entry.collection->indexes, [&](const shard::Index& index) {
      return stored_entries(view, index) == due_entries(view, index);
    });
  }

 private:
  using Entries = std::vector<std::pair<std::string, shard::RecordId>>;

  static Entries stored_entries(const shard::ReadView& view, const shard::Index& index) {
    Entries entries;
    auto cursor =
        view.snapshot.scan(shard::table_prefix(index.table), shard::table_end(index.table));
    for (; cursor->valid(); cursor->next()) {
      entries.emplace_back(cursor->key(), entry_record_id(index, cursor->key(), cursor->value()));
    }
    return entries;
  }

  static Entries due_entries(const shard::ReadView& view, const shard::Index& index) {
    Entries entries;
    shard::IndexKeys keys;
    shard::RecordStream records = shard::find_records(view.snapshot, view.entry.collection, {});
    for (auto batch = records.next(); !batch.empty(); batch = records.next()) {
      for (const shard::Record& record : batch) {
        keys.compute(index, record.id, record.document);
        for (const std::string_view key : keys.keys()) entries.emplace_back(key, record.id);
      }
    }
    std::ranges::sort(entries);
    return entries;
  }
};

}  // namespace ostraca::test
