#include "tests/query/runner/render.h"

#include <algorithm>
#include <cmath>

#include "proto/json.h"
#include "tests/support/client.h"

namespace ostraca::test {
namespace {

constexpr std::string_view kErrorPrefix = "error ";
constexpr std::int64_t kClockSlackSeconds = 5;

constexpr std::string_view kVolatileFields[] = {
    "$clusterTime",        "$configTime", "$topologyTime", "commitQuorum", "electionId",
    "lastCommittedOpTime", "msg",         "note",          "ns",           "opTime",
    "operationTime",       "shards"};
// A router wraps these replies in "raw", and a shard key's index changes their counts.
constexpr std::string_view kOutcomeOnlyThroughRouter[] = {"create", "createIndexes", "drop",
                                                          "dropIndexes"};
constexpr std::string_view kOrderingStages[] = {"$sort", "$sortByCount", "$bucket", "$bucketAuto"};
constexpr std::string_view kShufflingStages[] = {"$group", "$sample", "$unionWith"};

bool listed(const auto& names, std::string_view name) {
  return std::find(std::begin(names), std::end(names), name) != std::end(names);
}

std::string enclose(std::string_view brackets, const Lines& items) {
  std::string text(1, brackets[0]);
  for (const std::string& item : items) text += (text.size() > 1 ? ", " : "") + item;
  return text + brackets[1];
}

// Extended JSON for a single value.
std::string standard_json(Value value) {
  const std::string wrapped = to_json(Document{{"v", value}});
  const std::size_t first = wrapped.find_first_not_of(' ', wrapped.find(':') + 1);
  const std::size_t last = wrapped.find_last_not_of(' ', wrapped.size() - 2);
  std::string text = wrapped.substr(first, last + 1 - first);
  if (value.is_string()) return text;
  replace_all(text, "{ \"", "{\"");
  replace_all(text, "\" : ", "\": ");
  replace_all(text, " }", "}");
  return text;
}

std::string double_json(double number) {
  if (std::isnan(number)) return R"({"$numberDouble": "NaN"})";
  if (std::isinf(number)) {
    return fmt::format(R"({{"$numberDouble": "{}Infinity"}})", number < 0 ? "-" : "");
  }
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

class Printer {
 public:
  Printer(const Step& step, Date began) : step_(step), began_(began) {}

  std::string print(Value value, bool as_set = false) const {
    switch (value.type()) {
      case Type::kDocument: return enclose("{}", fields(value.as_document()));
      case Type::kArray: return enclose("[]", elements(value.as_document(), as_set));
      case Type::kDouble: return double_json(value.as_double());
      case Type::kLong: return fmt::format(R"({{"$numberLong": "{}"}})", value.as_long());
      case Type::kDate: return timed(value, "$date", value.as_date().millis / 1000);
      case Type::kTimestamp: return timed(value, "$timestamp", value.as_timestamp().seconds);
      case Type::kObjectId:
        return timed(value, "$oid", big_endian(load<std::uint32_t>(value.bytes().data())));
      default: return standard_json(value);
    }
  }

  Lines elements(DocumentView array, bool as_set = false) const {
    Lines items;
    for (const Element& element : array) items.push_back(print(element.value));
    if (as_set) std::ranges::sort(items);
    return items;
  }

  Lines fields(DocumentView document) const {
    Lines items;
    for (const auto& [name, value] : document) {
      if (listed(step_.ignored_fields, name)) continue;
      items.push_back(standard_json(name) + ": " + print(value, listed(step_.set_fields, name)));
    }
    return items;
  }

 private:
  std::string timed(Value value, std::string_view tag, std::int64_t seconds) const {
    const bool recent = seconds >= began_.millis / 1000 - kClockSlackSeconds &&
                        seconds <= Date::now().millis / 1000 + kClockSlackSeconds;
    return recent ? fmt::format(R"({{"{}": "now"}})", tag) : standard_json(value);
  }

  const Step& step_;
  Date began_;
};

Array without_wording(const Step& step, DocumentView write_errors) {
  Builder kept;
  for (const Element& element : write_errors) {
    const DocumentView error = element.value.as_document();
    kept.push(Document{{"index", error["index"]},
                       {"code", error["code"]},
                       {"errInfo", step.show_details ? error["errInfo"] : Value()}});
  }
  return kept.finish_array();
}

std::string render_plain_reply(const Step& step, const Printer& printer, DocumentView reply) {
  Builder kept;
  for (const auto& [name, value] : reply) {
    if (name == "writeErrors") {
      kept.add(name, without_wording(step, value.as_document()));
    } else if (name != "ok" && !listed(kVolatileFields, name)) {
      kept.add(name, value);
    }
  }
  Lines fields = printer.fields(kept.finish_view());
  std::ranges::sort(fields);
  fields.push_back("\"ok\": " + printer.print(reply["ok"]));
  return enclose("{}", fields);
}

bool order_counts(const Step& step) {
  if (step.ordered) return *step.ordered;
  const Value sort = step.command["sort"];
  if (sort.is_document()) return !sort.as_document().empty();
  if (!step.command["pipeline"].is_array()) return false;
  bool ordered = false;
  for (const Element& stage : step.command["pipeline"].as_document()) {
    if (!stage.value.is_document()) continue;
    const std::string_view name = stage.value.as_document().front().name;
    if (listed(kOrderingStages, name)) ordered = true;
    if (listed(kShufflingStages, name)) ordered = false;
  }
  return ordered;
}

}  // namespace

Lines render_replies(const Step& step, std::span<const Document> replies, Date began) {
  const Printer printer(step, began);
  const DocumentView first = replies.front();
  Lines lines;
  if (first.has("cursor")) {
    std::string sizes = "batches";
    for (const Document& reply : replies) {
      const Lines rows = printer.elements(batch_of(reply));
      lines.insert(lines.end(), rows.begin(), rows.end());
      // A server may or may not see the end of a cursor coming, so an empty last batch is left out.
      if (!rows.empty() || &reply != &replies.back()) sizes += fmt::format(" {}", rows.size());
    }
    if (step.show_batches) lines.push_back(sizes);
  } else if (first["values"].is_array()) {
    lines = printer.elements(first["values"].as_document());
  } else {
    lines.push_back(render_plain_reply(step, printer, first));
  }
  if (lines.empty()) lines.emplace_back("no rows");
  return lines;
}

Lines render_error(int code) { return {fmt::format("{}{}", kErrorPrefix, code)}; }

bool matches(const Step& step, Lines actual, bool through_router) {
  Lines expected = step.expected;
  if (expected.empty()) return false;
  if (through_router && listed(kOutcomeOnlyThroughRouter, step.command.view().front().name) &&
      !expected.front().starts_with(kErrorPrefix)) {
    return !actual.front().starts_with(kErrorPrefix);
  }
  if (!order_counts(step)) {
    std::ranges::sort(expected);
    std::ranges::sort(actual);
  }
  return actual == expected;
}

std::string join_lines(const Lines& lines, std::string_view indent) {
  std::string text;
  for (const std::string& line : lines) text += fmt::format("{}{}\n", indent, line);
  return text;
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (std::size_t at = text.find(from); at != std::string::npos;) {
    text.replace(at, from.size(), to);
    at = text.find(from, at + to.size());
  }
}

}  // namespace ostraca::test
