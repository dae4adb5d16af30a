// Collections that differ only by a date or a tenant in their names.
#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "deploy/advise/expressions.h"
#include "deploy/advise/rules.h"
#include "deploy/advise/shell_text.h"
#include "deploy/advise/wording.h"

namespace ostraca::deploy::advise {
namespace {

constexpr std::size_t kLeastMembers = 3;
constexpr double kLeastSharedFields = 0.7;
constexpr std::string_view kSeparators = "_-. ";
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kDateCharacters = "0123456789_-. WQT";
constexpr std::size_t kNone = std::string_view::npos;

// The names that have something between a prefix and a suffix.
struct Pattern {
  std::string_view prefix;
  std::string_view suffix;

  bool matches(std::string_view name) const {
    return name.size() > prefix.size() + suffix.size() && name.starts_with(prefix) &&
           name.ends_with(suffix);
  }
  std::string_view part_of(std::string_view name) const {
    return name.substr(prefix.size(), name.size() - prefix.size() - suffix.size());
  }
};

struct Family {
  Pattern pattern;
  std::vector<const Collection*> members;  // By name.
};

// Around its last number or date, and before and after each of its separators.
std::vector<Pattern> patterns_of(std::string_view name) {
  std::vector<Pattern> patterns;
  if (const std::size_t last = name.find_last_of(kDigits); last != kNone) {
    const std::size_t start = name.find_last_not_of(kDateCharacters, last) + 1;
    patterns.push_back({name.substr(0, name.find_first_of(kDigits, start)), name.substr(last + 1)});
  }
  for (std::size_t at = name.size() - 1; at > 0; --at) {
    if (kSeparators.find(name[at]) == kNone || at + 1 == name.size()) continue;
    patterns.push_back({name.substr(0, at + 1), {}});
    patterns.push_back({{}, name.substr(at)});
  }
  return patterns;
}

std::vector<std::string_view> field_names(const Collection& collection) {
  std::vector<std::string_view> names;
  for (const auto& [path, summary] : collection.sample.fields()) {
    if (path.size() == 1 && path.front() != "_id") names.push_back(path.front());
  }
  return names;
}

bool are_alike(const std::vector<std::string_view>& left,
               const std::vector<std::string_view>& right) {
  std::vector<std::string_view> shared;
  std::ranges::set_intersection(left, right, std::back_inserter(shared));
  const std::size_t all = left.size() + right.size() - shared.size();
  return static_cast<double>(shared.size()) >= kLeastSharedFields * static_cast<double>(all);
}

// Empty unless `first` is the first of enough collections whose documents are like its own. Those
// that are empty, or were not read, then belong by their names.
std::vector<const Collection*> members_of(const Database& database, const Pattern& pattern,
                                          const Collection& first) {
  const std::vector<std::string_view> fields = field_names(first);
  std::vector<const Collection*> members;
  std::size_t alike = 0;
  for (auto at = database.collections.lower_bound(pattern.prefix);
       at != database.collections.end() && at->first.starts_with(pattern.prefix); ++at) {
    const Collection& other = at->second;
    if (!pattern.matches(other.name) || other.is_time_series()) continue;
    if (other.sample.size() > 0) {
      if (!are_alike(fields, field_names(other))) continue;
      if (alike++ == 0 && &other != &first) return {};
    }
    members.push_back(&other);
  }
  if (alike < kLeastMembers) members.clear();
  return members;
}

bool follows_relative(const Database& database, const Collection& collection) {
  const std::vector<Pattern> patterns = patterns_of(collection.name);
  const std::vector<std::string_view> fields = field_names(collection);
  for (const auto& [name, other] : database.collections) {
    if (&other == &collection) break;
    const auto matches = [&](const Pattern& pattern) { return pattern.matches(other.name); };
    if (std::ranges::any_of(patterns, matches) && are_alike(fields, field_names(other)))
      return true;
  }
  return false;
}

// The largest that starts with this collection.
Family family_of(const Database& database, const Collection& first) {
  Family largest;
  if (field_names(first).empty() || follows_relative(database, first)) return largest;
  for (const Pattern& pattern : patterns_of(first.name)) {
    Family family{pattern, members_of(database, pattern, first)};
    if (family.members.size() > largest.members.size()) largest = std::move(family);
  }
  return largest;
}

bool is_by_date(const Family& family) {
  return std::ranges::all_of(family.members, [&](const Collection* member) {
    const std::string_view part = family.pattern.part_of(member->name);
    const bool has_year = part.size() >= 4 && (part.starts_with("19") || part.starts_with("20"));
    return has_year && part.find_first_not_of(kDateCharacters) == kNone;
  });
}

std::string common_name(const Pattern& pattern) {
  const std::string joined = fmt::format("{}{}", pattern.prefix, pattern.suffix);
  const std::size_t first = joined.find_first_not_of(kSeparators);
  if (first == kNone) return "combined";
  return joined.substr(first, joined.find_last_not_of(kSeparators) + 1 - first);
}

// Only ObjectIds can be trusted not to collide.
bool has_global_ids(const Collection* member) {
  const FieldSummary* id = member->sample.find("_id");
  return id == nullptr || id->is_always(Type::kObjectId);
}

// The first member's indexes, behind the new field, so that what was unique in one collection
// is unique for one value of it.
std::vector<std::string> create_indexes(const Subject& subject, std::string_view target,
                                        std::string_view field) {
  const std::string& database = subject.database.name;
  std::vector<std::string> commands;
  for (const Index& index : subject.collection.indexes) {
    if (index.name() == "_id_" || !index.is_ordered() || !index.is_complete()) continue;
    const Document key = Builder().add(field, 1).add_all(index.key()).finish();
    commands.push_back(
        create_index(database, target, key, Document{{"unique", index.spec["unique"]}}));
  }
  if (commands.empty()) commands.push_back(create_index(database, target, Document{{field, 1}}));
  return commands;
}

std::string copy_members(const Subject& subject, const Family& family, std::string_view target,
                         std::string_view field, bool keeps_ids) {
  Builder parts;
  for (const Collection* member : family.members) parts.push(family.pattern.part_of(member->name));
  const auto& [prefix, suffix] = family.pattern;
  const std::string name = fmt::format("{}part{}", prefix.empty() ? "" : quote(prefix) + " + ",
                                       suffix.empty() ? "" : " + " + quote(suffix));
  const std::string id = fmt::format("_id: {{ {}: part, id: \"$_id\" }}, ", field);
  return fmt::format(
      "for (const part of {}) {{\n"
      "  {}.getCollection({}).aggregate([\n"
      "    {{ $replaceWith: {{ $mergeObjects: [\"$$ROOT\", {{ {}{}: part }}] }} }},\n"
      "    {{ $merge: {{ into: {}, whenMatched: \"fail\" }} }},\n"
      "  ]);\n"
      "}}",
      literal(parts.finish_array()), database_handle(subject.database.name), name,
      keeps_ids ? "" : id, field, quote(target));
}

}  // namespace

void find_families(const Subject& subject) {
  const Family family = family_of(subject.database, subject.collection);
  if (family.members.empty()) return;

  const bool by_date = is_by_date(family);
  const bool keeps_ids = std::ranges::all_of(family.members, has_global_ids);
  const std::string field = free_name(by_date ? "period" : "tenant", subject.collection.sample);
  const std::string target = subject.claim_name(common_name(family.pattern));
  std::vector<std::string> commands = create_indexes(subject, target, field);
  commands.push_back(copy_members(subject, family, target, field, keeps_ids));
  const std::int64_t size = std::ssize(family.members);
  subject.findings.push_back(
      {.problem = fmt::format("{} are named by {}", counted(size, "collection"),
                              by_date ? "date" : "tenant"),
       .evidence =
           fmt::format("From {} to {}, their sampled documents have much the same fields.",
                       quote(family.members.front()->name), quote(family.members.back()->name)),
       .cost = fmt::format(
           "A query over all of them takes {} commands or $unionWith stages, and so "
           "does each new index or validator.{}",
           size,
           subject.database.is_ostraca ? ""
                                       : " Each collection and index is also a file to keep open."),
       .remedy = fmt::format("Keep one collection, {}, with that part of the name in the field "
                             "{}{}. This copies them; move the application there, and then drop "
                             "them.",
                             quote(target), quote(field),
                             keeps_ids ? "" : " and in _id, since their ids may collide"),
       .commands = std::move(commands)});
}

}  // namespace ostraca::deploy::advise
