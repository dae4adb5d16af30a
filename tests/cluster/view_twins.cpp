#include "tests/cluster/view_twins.h"

#include <algorithm>
#include <cctype>

#include "proto/key.h"

namespace ostraca::test {

ViewTwins::ViewTwins(Client& client, std::string database, std::string name, Array pipeline,
                     bool ignores_case)
    : client_(&client),
      database_(std::move(database)),
      name_(std::move(name)),
      pipeline_(std::move(pipeline)) {
  if (ignores_case) collation_ = Document{{"locale", "en"}, {"strength", 2}};
  client.run(database_, create_command());
  client.run(database_, definition(plain_name()));
}

Document ViewTwins::definition(const std::string& name) const {
  return {{"create", name},
          {"viewOn", kCollection},
          {"pipeline", pipeline_},
          {"collation", collation_.empty() ? Value() : Value(collation_)}};
}

Document ViewTwins::create_command() const {
  return with_fields(definition(name_), Document{{"materialized", true}});
}

std::string ViewTwins::comparable(Value value) const {
  if (value.is_document() || value.is_array()) {
    std::string parts = value.is_array() ? "[" : "{";
    for (const auto& [name, part] : value.as_document()) parts.append(name) += comparable(part);
    return parts + "}";
  }
  if (!value.is_string() || collation_.empty()) return encode_key(value);
  std::string text(value.as_string());
  for (char& letter : text) letter = static_cast<char>(std::tolower(letter));
  return encode_key(text);
}

ErrorCode ViewTwins::read(const std::string& name, DocumentView filter, DocumentView options,
                          std::vector<Document>& rows) const {
  return thrown_code([&] {
    rows = client_->collection(database_, name).find(filter, options);
    std::ranges::sort(rows, {}, [this](const Document& row) { return comparable(row["_id"]); });
  });
}

ErrorCode ViewTwins::check_equal(DocumentView filter, DocumentView options, bool one_order) const {
  CAPTURE(to_json(create_command()), to_json(filter));
  std::vector<Document> kept;
  std::vector<Document> scanned;
  const ErrorCode code = read(name_, filter, options, kept);
  REQUIRE(code == read(plain_name(), filter, options, scanned));
  REQUIRE(kept.size() == scanned.size());
  for (std::size_t at = 0; at < kept.size(); ++at) {
    bool same = comparable(kept[at]) == comparable(scanned[at]);
    for (const auto& [field, value] : scanned[at]) {
      const bool exact = field.starts_with("sum") || (one_order && field.starts_with("o"));
      if (exact) same = same && value.identical(kept[at][field]);
    }
    if (!same) FAIL(to_json(kept[at]) << "\nshould be\n" << to_json(scanned[at]));
  }
  return code;
}

std::string ViewTwins::explain(DocumentView filter) const {
  const Document find{{"find", name_}, {"filter", filter}};
  return to_json(
      client_->run(database_, Document{{"explain", find}, {"verbosity", "executionStats"}}));
}

bool ViewTwins::reads_kept_groups() const {
  const std::string plan = explain();
  return plan.find("MATERIALIZED_VIEW") != std::string::npos &&
         plan.find("SCAN") == std::string::npos;
}

}  // namespace ostraca::test
