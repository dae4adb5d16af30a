#include "tests/fuzz/targets/query_seeds.h"

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tests/fuzz/scripts.h"

namespace ostraca::fuzz {
namespace {

// Mutations should mostly meet the query, and not the documents.
constexpr std::size_t kMaxDocumentsBytes = 500;

// One command, and where the seeds made of it go.
class Sample {
 public:
  Sample(DocumentView command, DocumentView documents, std::set<std::string>& seeds)
      : command(command), documents_(documents), seeds_(seeds) {}

  void add(DocumentView fields) const {
    Builder seed;
    seed.add_all(fields).add("documents", Value::array(documents_));
    seed.add("collation", command["collation"]).add("let", command["let"]);
    if (seed.byte_size() < kMaxInputBytes) seeds_.emplace(seed.finish_view().bytes());
  }

  DocumentView command;
  Document others;
  Document indexes;

 private:
  DocumentView documents_;
  std::set<std::string>& seeds_;
};

DocumentView parts_of(Value value) {
  return value.is_document() || value.is_array() ? value.as_document() : DocumentView();
}

// By collection.
using Added = std::map<std::string, std::vector<Value>>;

Document some_of(const Added& added, FunctionRef<bool(const std::string&)> is_wanted) {
  Builder array;
  for (const auto& [collection, documents] : added) {
    if (!is_wanted(collection)) continue;
    for (const Value document : documents) {
      if (array.byte_size() < kMaxDocumentsBytes) array.push(document);
    }
  }
  return array.finish();
}

Seeds gather(void (*extract)(const Sample&)) {
  const Array fallback{Document{{"_id", 1}, {"a", Array{1, Document{{"b", 2}}}}}};
  std::set<std::string> seeds;
  for (const Commands& script : all_scripts()) {
    Added documents;
    Added indexes;
    for (const Document& command : script) {
      const Value subject = command.view().front().value;
      const std::string collection(subject.is_string() ? subject.as_string() : "");
      for (const Element& document : parts_of(command["documents"])) {
        documents[collection].push_back(document.value);
      }
      for (const Element& index : parts_of(command["indexes"])) {
        indexes[collection].insert(indexes[collection].begin(), index.value);
      }
      const auto is_own = [&collection](const std::string& name) { return name == collection; };
      const Document own = some_of(documents, is_own);
      Sample sample(command, own.empty() ? fallback.view() : own.view(), seeds);
      sample.others = some_of(documents, [&](const std::string& name) { return !is_own(name); });
      sample.indexes = some_of(indexes, is_own);
      extract(sample);
    }
  }
  return {seeds.begin(), seeds.end()};
}

// Visits the values of the fields with these names, at any depth.
void for_each_named(DocumentView document, const std::set<std::string_view>& names,
                    FunctionRef<void(Value)> visit) {
  for (const auto& [name, value] : document) {
    if (names.contains(name)) visit(value);
    for_each_named(parts_of(value), names, visit);
  }
}

void add_filters(const Sample& sample) {
  for_each_named(sample.command, {"filter", "query", "q", "$match", "validator"},
                 [&](Value filter) { sample.add(Document{{"filter", filter}}); });
}

void add_expressions(const Sample& sample) {
  // Tests put many expressions side by side, in documents and arrays.
  const auto add = [&sample](const auto& self, Value value) -> void {
    const DocumentView parts = parts_of(value);
    if (parts.empty()) return;
    if (parts.front().name.starts_with('$')) return sample.add(Document{{"expression", value}});
    for (const Element& part : parts) self(self, part.value);
  };
  for_each_named(sample.command, {"$project", "$addFields", "$set", "$replaceWith", "$expr"},
                 [&add](Value spec) { add(add, spec); });
}

void add_updates(const Sample& sample) {
  const DocumentView command = sample.command;
  for (const Element& statement : parts_of(command["updates"]))
    sample.add(parts_of(statement.value));
  if (!command.has("findAndModify")) return;
  sample.add(Document{{"q", command["query"]},
                      {"u", command["update"]},
                      {"arrayFilters", command["arrayFilters"]}});
}

// False if the command is no query.
bool add_query_fields(DocumentView command, Builder& fields) {
  const std::string_view name = command.front().name;
  for (const char* field : {"pipeline", "sort", "projection", "skip", "limit", "key", "filter",
                            "hint", "min", "max", "returnKey", "showRecordId"}) {
    fields.add(field, command[field]);
  }
  fields.add("filter", command["query"]);
  return name == "aggregate" || name == "find" || name == "count" || name == "distinct";
}

void add_pipelines(const Sample& sample) {
  const DocumentView command = sample.command;
  Builder fields;
  if (!add_query_fields(command, fields)) return;
  if (!command.front().value.is_string()) fields.add("collectionless", true);
  const std::string_view text = command.bytes();
  if (text.find("from") != text.npos || text.find("$unionWith") != text.npos) {
    fields.add("others", Value::array(sample.others));
  }
  sample.add(fields.finish_view());
}

void add_indexed_queries(const Sample& sample) {
  const Value explained = sample.command["explain"];
  Builder fields;
  const bool is_query =
      add_query_fields(explained.is_document() ? explained.as_document() : sample.command, fields);
  if (sample.indexes.empty() || !(is_query || sample.command.has("createIndexes"))) return;
  sample.add(fields.add("indexes", Value::array(sample.indexes)).finish_view());
}

}  // namespace

Seeds filter_seeds() { return gather(add_filters); }
Seeds expression_seeds() { return gather(add_expressions); }
Seeds update_seeds() { return gather(add_updates); }
Seeds pipeline_seeds() { return gather(add_pipelines); }
Seeds index_seeds() { return gather(add_indexed_queries); }

}  // namespace ostraca::fuzz
