#include "deploy/advise/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "deploy/advise/shell_text.h"
#include "deploy/advise/wording.h"
#include "proto/json.h"

namespace ostraca::deploy::advise {
namespace {

constexpr std::size_t kColumns = 100;
constexpr std::string_view kCommandMargin = "    ";

// Breaks at spaces, but never inside a quoted name. Later lines start below the end of the label.
std::string paragraph(std::string_view label, std::string_view raw_text) {
  std::vector<std::string> words(1);
  bool quoted = false;
  bool escaped = false;
  for (const char c : printable(raw_text)) {
    if (c == '"' && !escaped) quoted = !quoted;
    escaped = c == '\\' && !escaped;
    if (c == ' ' && !quoted) {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  std::string text;
  std::string line = std::string(label) + words.front();
  for (const std::string& word : std::span(words).subspan(1)) {
    if (line.size() + 1 + word.size() > kColumns) {
      text += std::exchange(line, std::string(label.size() - 1, ' ')) + '\n';
    }
    line += ' ' + word;
  }
  return text + line + '\n';
}

std::string place(std::string_view database, std::string_view collection) {
  return quote(collection.empty() ? std::string(database)
                                  : fmt::format("{}.{}", database, collection));
}

std::string finding_text(const Finding& finding, std::size_t number) {
  std::string text =
      paragraph(fmt::format("{}. ", number),
                fmt::format("{}: {} [{}]", place(finding.database, finding.collection),
                            finding.problem, finding.rule));
  text += paragraph("   Evidence: ", finding.evidence);
  text += paragraph("   Cost:     ", finding.cost);
  text += paragraph("   Remedy:   ", finding.remedy) + '\n';
  for (const std::string& command : finding.commands)
    text += indent(command, kCommandMargin) + '\n';
  return text + '\n';
}

std::string gap_text(const Gap& gap) {
  const std::string text = paragraph(
      "- ", fmt::format("{}, {}: {}.", place(gap.database, gap.collection), gap.what, gap.why));
  return gap.command.empty() ? text : text + indent(gap.command, kCommandMargin) + '\n';
}

Value unless_empty(const std::string& text) { return text.empty() ? Value() : Value(text); }

Document finding_document(const Finding& finding) {
  Builder commands;
  for (const std::string& command : finding.commands) commands.push(command);
  return {{"rule", finding.rule},
          {"database", finding.database},
          {"collection", finding.collection},
          {"problem", finding.problem},
          {"evidence", finding.evidence},
          {"cost", finding.cost},
          {"remedy", finding.remedy},
          {"commands", commands.finish_array()}};
}

Document gap_document(const Gap& gap) {
  return {{"database", gap.database},
          {"collection", unless_empty(gap.collection)},
          {"what", gap.what},
          {"why", printable(gap.why)},
          {"command", unless_empty(gap.command)}};
}

// A line for each, so that no one document has to hold them all.
template <class Item>
std::string json_array(const std::vector<Item>& items, Document (*describe)(const Item&)) {
  std::string text;
  for (const Item& item : items) {
    text += (text.empty() ? "\n    " : ",\n    ") + printable(ostraca::to_json(describe(item)));
  }
  return fmt::format("[{}{}]", text, text.empty() ? "" : "\n  ");
}

}  // namespace

void Report::add(const Database& database) {
  ++databases;
  double runs = 0;
  for (const auto& [name, collection] : database.collections) {
    ++collections;
    sampled_documents += collection.sample.size();
    for (const Request& request : collection.requests)
      runs += request.is_join ? 0 : request.effort.runs;
  }
  profiled_requests += std::llround(runs);
  std::ranges::move(advise(database, gaps), std::back_inserter(findings));
}

std::string Report::to_text() const {
  std::string text;
  for (std::size_t i = 0; i < findings.size(); ++i) text += finding_text(findings[i], i + 1);
  if (!gaps.empty()) {
    text += "Not examined:\n";
    for (const Gap& gap : gaps) text += gap_text(gap);
    text += '\n';
  }
  return text +
         fmt::format("{} in {} of {}, from {} and {}.\n",
                     findings.empty() ? "No findings" : counted(std::ssize(findings), "finding"),
                     counted(collections, "collection"), counted(databases, "database"),
                     counted(sampled_documents, "sampled document"),
                     counted(profiled_requests, "profiled request"));
}

std::string Report::to_json() const {
  const Document examined{{"databases", databases},
                          {"collections", collections},
                          {"sampledDocuments", sampled_documents},
                          {"profiledRequests", profiled_requests}};
  return fmt::format("{{\n  \"findings\": {},\n  \"notExamined\": {},\n  \"examined\": {}\n}}\n",
                     json_array(findings, finding_document), json_array(gaps, gap_document),
                     ostraca::to_json(examined));
}

}  // namespace ostraca::deploy::advise
