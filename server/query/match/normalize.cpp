#include <algorithm>
#include <iterator>

#include "server/query/match/predicate.h"
#include "server/query/stable_sort.h"

namespace ostraca::query {
namespace {

void replace_with_child(Predicate& predicate) {
  Predicate child = std::move(predicate.children.front());
  predicate = std::move(child);
}

void normalize_in(Predicate& in) {
  const std::span<const Value> values = std::get<ValueSet>(in.prepared).values();
  if (values.size() + in.children.size() > 1) return;
  if (!values.empty()) {
    in.test = Test::kEqual;
    in.operand = values.front();
    in.prepared = std::monostate();
  } else if (!in.children.empty()) {
    replace_with_child(in);
  } else {
    in = Predicate{.test = Test::kOr};
  }
}

// {$or: [{a: 1}, {a: 2}]} is searched faster as an $in, and only that reports a position.
void merge_equalities(Predicate& any) {
  const Predicate& first = any.children.front();
  std::vector<Value> values;
  for (const Predicate& child : any.children) {
    if (child.test != Test::kEqual || child.path != first.path ||
        child.collator != first.collator || child.operand.type() == Type::kRegex) {
      return;
    }
    values.push_back(child.operand);
  }
  any = Predicate{.test = Test::kIn,
                  .path = first.path,
                  .collator = first.collator,
                  .prepared = ValueSet(std::move(values), first.collator)};
  normalize_in(any);
}

void absorb_nested(Predicate& list) {
  const auto is_nested = [&list](const Predicate& child) { return child.test == list.test; };
  if (std::none_of(list.children.begin(), list.children.end(), is_nested)) return;
  std::vector<Predicate> flat;
  for (Predicate& child : list.children) {
    if (is_nested(child)) {
      std::move(child.children.begin(), child.children.end(), std::back_inserter(flat));
    } else {
      flat.push_back(std::move(child));
    }
  }
  list.children = std::move(flat);
}

void sort_conjuncts(std::vector<Predicate>& conjuncts) {
  stable_sort_by(conjuncts, [](const Predicate& left, const Predicate& right) {
    if (left.test != right.test) return left.test <=> right.test;
    return left.path.dotted() <=> right.path.dotted();
  });
}

void normalize_list(Predicate& list) {
  absorb_nested(list);
  for (const Predicate& child : list.children) {
    // A constant of the list's own kind was absorbed, so this one decides the whole.
    if (child.is_always_true() || child.is_always_false()) {
      list = Predicate{.test = child.test};
      return;
    }
  }
  if (list.children.size() == 1) {
    replace_with_child(list);
  } else if (list.test == Test::kAnd) {
    sort_conjuncts(list.children);
  } else if (!list.children.empty()) {
    merge_equalities(list);
  }
}

void normalize_not(Predicate& negation) {
  const Predicate& child = negation.children.front();
  if (child.is_always_true()) {
    negation = Predicate{.test = Test::kOr};
  } else if (child.is_always_false()) {
    negation = Predicate{.test = Test::kAnd};
  }
}

}  // namespace

void normalize(Predicate& predicate) {
  for (Predicate& child : predicate.children) normalize(child);
  switch (predicate.test) {
    case Test::kAnd:
    case Test::kOr: normalize_list(predicate); break;
    case Test::kNot: normalize_not(predicate); break;
    case Test::kIn: normalize_in(predicate); break;
    default: break;
  }
}

}  // namespace ostraca::query
