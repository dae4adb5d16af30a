#include "tests/query/differential/subject.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "proto/json.h"
#include "proto/key.h"
#include "tests/query/runner/render.h"

namespace ostraca::test {
namespace {

constexpr const char* kCollections[] = {"c", "other"};
constexpr int kSplitPoint = 2;

Lines encode_rows(std::span<const Document> replies, std::string (*encode)(Value)) {
  Lines encoded;
  for (const Document& reply : replies) {
    const DocumentView rows = reply.has("values") ? reply["values"].as_document() : batch_of(reply);
    for (const Element& row : rows) encoded.push_back(encode(row.value));
  }
  std::ranges::sort(encoded);
  return encoded;
}

std::string by_value(Value row) { return encode_key(row); }

std::string with_sorted_fields(Value row) {
  std::set<std::string_view> fields;
  for (auto field = row.as_document().begin(); field != std::default_sentinel; ++field) {
    fields.insert(field.raw());
  }
  return fmt::to_string(fmt::join(fields, ""));
}

}  // namespace

void Subject::create(const Storage& storage, std::span<const Document> documents) {
  drop();
  database_ = fmt::format("differential_{:x}", random_bits());
  const std::size_t half = documents.size() / 2;
  for (const char* name : kCollections) {
    if (!storage.shard_key.empty()) shard(name, storage.shard_key);
    Collection collection = client_.collection(database_, name);
    collection.insert_many(documents.first(half));
    for (std::size_t i = 0; i < storage.indexes.size(); ++i) {
      const Document index =
          Builder().add_all(storage.indexes[i]).add("name", std::to_string(i)).finish();
      const Document reply =
          client_.try_run(database_, Document{{"createIndexes", name}, {"indexes", Array{index}}});
      const auto code = static_cast<ErrorCode>(reply.has("code") ? reply["code"].to_long() : 0);
      // The same index may have been drawn twice.
      if (code != ErrorCode::kOk && code != ErrorCode::kIndexOptionsConflict) {
        throw Error(code, std::string(reply["errmsg"].as_string()));
      }
    }
    collection.insert_many(documents.subspan(half));
  }
}

void Subject::shard(const std::string& collection, DocumentView key) {
  const std::string ns = database_ + "." + collection;
  client_.admin(Document{{"enableSharding", database_}, {"primaryShard", "shard0"}});
  client_.admin(Document{{"shardCollection", ns}, {"key", key}});
  if (key.front().value.is_string()) return;  // Hashed chunks are spread from the start.
  const Document middle{{key.front().name, kSplitPoint}};
  client_.admin(Document{{"split", ns}, {"middle", middle}});
  client_.admin(Document{{"moveChunk", ns}, {"find", middle}, {"to", "shard1"}});
}

void Subject::restore(std::span<const Document> documents) {
  Collection collection = client_.collection(database_, "c");
  collection.delete_many({});
  collection.insert_many(documents);
}

Answer Subject::ask(const Document& command, Comparison comparison) {
  Step step;
  step.command = Document(command.view());
  Answer answer;
  std::vector<Document> replies;
  try {
    replies = client_.run_to_end(database_, command);
    answer.shown = render_replies(step, replies, Date::now());
    answer.failed = replies.front().has("writeErrors");
  } catch (const Error& error) {
    if (!error.details().has("ok")) {  // No reply came.
      fail(error.code(), "{}, on {}: {}", error.what(), name_, to_json(command));
    }
    answer.shown = render_error(static_cast<int>(error.code()));
    answer.failed = true;
  }
  answer.compared = answer.shown;
  if (answer.failed) return answer;
  if (comparison == Comparison::kByValue) {
    answer.compared = encode_rows(replies, by_value);
  } else if (comparison == Comparison::kUnordered) {
    std::ranges::sort(answer.compared);
    if (command.has("pipeline"))
      answer.with_sorted_fields = encode_rows(replies, with_sorted_fields);
  } else if (comparison == Comparison::kWrite) {
    const Document everything{{"find", "c"}, {"sort", Document{{"_id", 1}}}};
    std::ranges::copy(ask(everything, Comparison::kOrdered).shown,
                      std::back_inserter(answer.shown));
    answer.compared = answer.shown;
  }
  return answer;
}

void Subject::drop() {
  if (!database_.empty()) client_.run(database_, Document{{"dropDatabase", 1}});
  database_.clear();
}

}  // namespace ostraca::test
