#include "deploy/advise/index_need.h"

#include <algorithm>

#include "deploy/advise/conditions.h"
#include "deploy/advise/workload.h"
#include "proto/compare.h"
#include "server/query/field_path.h"

namespace ostraca::deploy::advise {
namespace {

// Empty for a sort that no index has, such as one by $meta or $natural.
std::vector<IndexNeed::Order> order_of(DocumentView sort) {
  std::vector<IndexNeed::Order> order;
  for (const auto& [path, direction] : sort) {
    if (!direction.is_number() || !is_indexable(path)) return {};
    order.push_back({std::string(path), direction.to_double() < 0});
  }
  return order;
}

// Takes the fields of one index: each once, and from one array at most.
class FieldChoice {
 public:
  explicit FieldChoice(const Sample& sample) : sample_(sample) {}

  bool take(const std::string& path) {
    const std::string_view array = sample_.array_on(path);
    const bool is_parallel = !array.empty() && !array_.empty() && array != array_;
    if (is_parallel || contains(taken_, path) || taken_.size() == query::kMaxKeyFields)
      return false;
    if (!array.empty()) array_ = array;
    taken_.push_back(path);
    return true;
  }
  void take_all(const std::vector<std::string>& paths, std::vector<std::string>& into) {
    for (const std::string& path : paths) {
      if (take(path)) into.push_back(path);
    }
  }

 private:
  const Sample& sample_;
  std::vector<std::string> taken_;
  std::string array_;
};

IndexNeed need_of(const Conditions& conditions, const Request& request, const Sample& sample) {
  IndexNeed need{.collation = request.collation};
  std::vector<IndexNeed::Order> order = order_of(request.sort);
  // An array's entries do not give the order of its documents.
  const auto is_in_array = [&](const auto& field) { return !sample.array_on(field.path).empty(); };
  if (std::ranges::any_of(order, is_in_array)) order.clear();

  FieldChoice choice(sample);
  choice.take_all(conditions.equal, need.equal);
  // Several values of a field break the order of those after it.
  if (order.empty()) choice.take_all(conditions.listed, need.equal);
  for (const IndexNeed::Order& field : order) {
    if (choice.take(field.path)) need.sort.push_back(field);
  }
  choice.take_all(conditions.listed, need.ranged);
  choice.take_all(conditions.ranged, need.ranged);
  return need;
}

// listIndexes spells out the options that a request may leave to their defaults.
bool has_collation(DocumentView index, DocumentView wanted) {
  if (index.empty() != wanted.empty()) return false;
  return std::ranges::all_of(
      wanted, [&](const Element& option) { return equal(index[option.name], option.value); });
}

}  // namespace

Document IndexNeed::key() const {
  Builder out;
  for (const std::string& path : equal) out.add(path, 1);
  for (const Order& field : sort) out.add(field.path, field.descending ? -1 : 1);
  for (const std::string& path : ranged) out.add(path, 1);
  return out.finish();
}

bool IndexNeed::is_met_by(DocumentView index_key) const {
  auto field = index_key.begin();
  for (std::size_t i = 0; i < equal.size(); ++i, ++field) {
    if (field == index_key.end() || !contains(equal, field->name)) return false;
    if (!field->value.is_number() && !field->value.identical("hashed")) return false;
  }
  std::optional<bool> backward;
  for (const Order& order : sort) {
    if (!field->value.is_number() || field->name != order.path) return false;
    const bool opposed = (field->value.to_double() < 0) != order.descending;
    if (backward.value_or(opposed) != opposed) return false;
    backward = opposed;
    ++field;
  }
  return ranged.empty() || (field->value.is_number() && contains(ranged, field->name));
}

bool IndexNeed::is_met_by(const Index& index, const Collection& collection) const {
  const DocumentView wanted =
      collation.empty() ? fields_of(collection.options["collation"]) : collation.view();
  if (!index.is_complete() || !has_collation(fields_of(index.spec["collation"]), wanted)) {
    return false;
  }
  const auto is_fixed = [&](const Element& field) { return contains(equal, field.name); };
  return is_met_by(index.key()) ||
         (index.is_unique() && std::ranges::all_of(index.key(), is_fixed));
}

std::vector<IndexNeed> index_needs(const Request& request, const Sample& sample) {
  const Conditions conditions(request.filter);
  if (conditions.has_search || request.is_hinted) return {};
  std::vector<IndexNeed> needs;
  if (conditions.empty()) {
    for (const DocumentView branch : conditions.branches) {
      const Conditions alternative(branch);
      // One branch that needs a scan makes indexes for the others useless.
      if (alternative.empty()) return {};
      needs.push_back(need_of(alternative, request, sample));
    }
  }
  if (needs.empty()) needs.push_back(need_of(conditions, request, sample));
  if (needs.front().size() == 0) needs.clear();
  return needs;
}

}  // namespace ostraca::deploy::advise
