// Arrays and documents that grow too large, and how to move their bulk to another collection.
#include <fmt/core.h>

#include <algorithm>

#include "deploy/advise/expressions.h"
#include "deploy/advise/rules.h"
#include "deploy/advise/shell_text.h"
#include "deploy/advise/wording.h"
#include "deploy/advise/workload.h"
#include "proto/limits.h"

namespace ostraca::deploy::advise {
namespace {

constexpr std::int64_t kLongArray = 1000;
constexpr std::int64_t kLongGrowingArray = 200;
constexpr std::int32_t kKeptElements = 10;
constexpr std::int32_t kBucketElements = 200;
constexpr std::int64_t kLargeDocumentBytes = kMaxDocumentBytes / 2;
constexpr std::int32_t kPieceCharacters = 256 << 10;

struct Appends {
  std::int64_t unbounded = 0;
  std::int64_t bounded = 0;
};

// The Bucket pattern's upsert starts a new document when a count has reached its limit.
bool fills_bucket(const Request& request) {
  return request.is_upsert && std::ranges::any_of(request.filter, [](const Element& condition) {
           const DocumentView test = fields_of(condition.value);
           return test["$lt"].is_number() || test["$lte"].is_number();
         });
}

Appends count_appends(const Collection& collection, const Path& path) {
  const std::string name = dotted(path);
  Appends appends;
  for (const Request& request : collection.requests) {
    for (const std::string_view modifier : {"$push", "$addToSet"}) {
      const Value added = fields_of(request.update[modifier])[name];
      if (added.is_missing()) continue;
      const bool is_bounded = fields_of(added).has("$slice") || fills_bucket(request);
      ++(is_bounded ? appends.bounded : appends.unbounded);
    }
  }
  return appends;
}

bool is_unbounded(const Collection& collection, const Field& field) {
  const auto& [path, summary] = field;
  if (summary.longest < kLongGrowingArray) return false;
  const Appends appends = count_appends(collection, path);
  if (appends.unbounded > 0) return true;
  const bool is_vector = summary.holds_numbers && summary.shortest == summary.longest;
  return summary.longest > kLongArray && appends.bounded == 0 && !is_vector;
}

Document type_test(std::span<const std::string> path, std::string_view type) {
  return {{"$eq", Array{Document{{"$type", field_expression(path)}}, type}}};
}

Document has_type(const Path& path, std::string_view type) {
  if (path.size() == 1) return {{"$expr", type_test(path, type)}};
  // An array on the way would be taken for the field's own.
  Builder tests;
  for (std::size_t size = 1; size <= path.size(); ++size) {
    tests.push(type_test(std::span(path).first(size), size == path.size() ? type : "object"));
  }
  return {{"$expr", Document{{"$and", tests.finish_array()}}}};
}

// Cuts a string or an array into pieces, with that type's operators.
Document pieces_of(Value whole, std::string_view size, std::string_view slice,
                   std::int32_t length) {
  const Document starts{{"$range", Array{0, Document{{size, whole}}, length}}};
  return {{"$map",
           Document{{"input", starts}, {"in", Document{{slice, Array{whole, "$$this", length}}}}}}};
}

// What happens to a field that is of the given type.
struct Move {
  const Path& path;
  Type type;
  std::string_view target;
  std::string part_name;
  OwnedValue parts;  // An expression for an array, each of whose elements gets a document.
  OwnedValue rest;   // An expression for what stays.
};

std::string copy_parts(const Subject& subject, const Move& move, DocumentView filter) {
  const Document row{{"_id", Document{{"parent", "$_id"}, {"position", "$position"}}},
                     {"parent", "$_id"},
                     {"position", "$position"},
                     {move.part_name, "$parts"}};
  // A second run must fail, or it would go on to remove what it has not copied.
  const Document merge{{"into", move.target}, {"whenMatched", "fail"}};
  const Array pipeline{
      Document{{"$match", filter}}, Document{{"$project", Document{{"parts", move.parts}}}},
      Document{{"$unwind", Document{{"path", "$parts"}, {"includeArrayIndex", "position"}}}},
      Document{{"$replaceWith", row}}, Document{{"$merge", merge}}};
  return call(subject.handle(), "aggregate", {pipeline});
}

// No operator cuts binary data, so the shell does.
std::string copy_bytes(const Subject& subject, const Move& move, DocumentView filter) {
  const Document projection{{"data", field_expression(move.path)}};
  return fmt::format(
      "{0}.find({1}, {2}).forEach(({{ _id: parent, data }}) => {{\n"
      "  const text = data.toString(\"base64\");\n"
      "  for (let position = 0; text.length > position * {3}; position++) {{\n"
      "    const {4} = BinData(0, text.slice(position * {3}, (position + 1) * {3}));\n"
      "    {5}.insertOne({{ _id: {{ parent, position }}, parent, position, {4} }});\n"
      "  }}\n"
      "}});",
      subject.handle(), literal(filter), literal(projection), kPieceCharacters, move.part_name,
      collection_handle(subject.database.name, move.target));
}

std::string move_command(const Subject& subject, const Move& move) {
  const Document filter = has_type(move.path, type_name(move.type));
  const std::string statements[] = {
      create_index(subject.database.name, move.target, Document{{"parent", 1}, {"position", 1}},
                   Document{{"unique", true}}),
      (move.type == Type::kBinary ? copy_bytes : copy_parts)(subject, move, filter),
      call(subject.handle(), "updateMany", {filter, Array{set_stage(move.path, move.rest)}})};
  return block(statements);
}

Move trim_array(const Field& field, std::string_view target) {
  const OwnedValue array = field_expression(field.first);
  const OwnedValue rest(Document{{"$slice", Array{array, -kKeptElements}}});
  std::string name = plain_name(field.first.back());
  if (name == "_id" || name == "parent" || name == "position") name += '_';
  if (!field.second.holds_readings) return {field.first, Type::kArray, target, name, array, rest};
  const OwnedValue buckets(pieces_of(array, "$size", "$slice", kBucketElements));
  return {field.first, Type::kArray, target, name, buckets, rest};
}

Move remove_field(const Field& field, std::string_view target) {
  const Type type = field.second.largest_type;
  const OwnedValue whole = field_expression(field.first);
  OwnedValue parts = whole;
  if (type == Type::kDocument) parts = OwnedValue(Document{{"$objectToArray", whole}});
  if (type == Type::kString)
    parts = OwnedValue(pieces_of(whole, "$strLenCP", "$substrCP", kPieceCharacters));
  return {field.first, type, target, "part", parts, OwnedValue("$$REMOVE")};
}

// The largest, or the innermost field that makes up most of it.
const Field* find_bulk(const Collection& collection) {
  constexpr Type kDivisible[] = {Type::kString, Type::kBinary, Type::kArray, Type::kDocument};
  const Field* bulk = nullptr;
  for (const Field& field : collection.sample.fields()) {
    const auto& [path, summary] = field;
    if (path.front() == "_id" || std::ranges::count(kDivisible, summary.largest_type) == 0)
      continue;
    const bool is_inside =
        bulk != nullptr && path.size() > bulk->first.size() &&
        std::ranges::equal(bulk->first, std::span(path).first(bulk->first.size()));
    const std::int64_t rival = bulk == nullptr ? 0 : bulk->second.most_bytes;
    if (summary.most_bytes > (is_inside ? rival / 2 : rival)) bulk = &field;
  }
  return bulk;
}

Finding describe_array(const Subject& subject, const Field& field) {
  const auto& [path, summary] = field;
  const Collection& collection = subject.collection;
  const std::string target = subject.claim_name(collection.name + '_' + dotted(path));
  std::string evidence =
      fmt::format("The longest in {} has {}, and the largest takes {}.",
                  counted(collection.sample.size(), "sampled document"),
                  counted(summary.longest, "element"), size_text(summary.most_bytes));
  if (const std::int64_t appends = count_appends(collection, path).unbounded; appends > 0) {
    evidence += fmt::format(" {} added to it with no $slice.", counted(appends, "profiled update"));
  }
  const std::int64_t capacity = summary.longest * kMaxDocumentBytes / summary.most_bytes;
  const std::string pattern =
      summary.holds_readings
          ? fmt::format("Bucket pattern: keep the readings in {}, {} to a document", quote(target),
                        kBucketElements)
          : fmt::format("Subset pattern: keep every element in {}", quote(target));
  return {
      .problem = fmt::format("The array {} grows without bound", quote(dotted(path))),
      .evidence = std::move(evidence),
      .cost = fmt::format("A read of the whole document carries all of it, and writes fail at 16 "
                          "MB, which is about {}.",
                          counted(capacity, "element")),
      .remedy = fmt::format("{}, and only the last {} here, by $push with $slice: -{}. Pause the "
                            "array's writers while this copies and trims it.",
                            pattern, kKeptElements, kKeptElements),
      .commands = {move_command(subject, trim_array(field, target))}};
}

}  // namespace

void find_unbounded_arrays(const Subject& subject) {
  for (const Field& field : subject.collection.sample.fields()) {
    if (is_unbounded(subject.collection, field)) {
      subject.findings.push_back(describe_array(subject, field));
    }
  }
}

void find_large_documents(const Subject& subject) {
  const Collection& collection = subject.collection;
  const Sample& sample = collection.sample;
  std::int64_t unexplained = sample.largest_bytes();
  for (const Field& field : sample.fields()) {
    if (is_unbounded(collection, field)) unexplained -= field.second.most_bytes;
  }
  const Field* largest = find_bulk(collection);
  if (unexplained < kLargeDocumentBytes || largest == nullptr) return;

  const std::string name = dotted(largest->first);
  const std::string target = subject.claim_name(collection.name + '_' + name);
  subject.findings.push_back(
      {.problem = "Documents are near the limit of 16 MB",
       .evidence = fmt::format("The largest of {} takes {}, and the field {} takes up to {}.",
                               counted(sample.size(), "sampled document"),
                               size_text(sample.largest_bytes()), quote(name),
                               size_text(largest->second.most_bytes)),
       .cost = fmt::format("Each read or update of it handles all that, and a write fails once it "
                           "has grown by {}.",
                           size_text(kMaxDocumentBytes - sample.largest_bytes())),
       .remedy = fmt::format("Subset pattern: keep that field in {}, in parts, and read it only "
                             "when it is needed. Pause the field's writers while this moves it.",
                             quote(target)),
       .commands = {move_command(subject, remove_field(*largest, target))}});
}

}  // namespace ostraca::deploy::advise
