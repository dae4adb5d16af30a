#include "proto/compare.h"

#include <cmath>

#include "proto/code_with_scope.h"
#include "proto/decimal.h"

namespace ostraca {
namespace {

template <class T>
int order(T left, T right) {
  return int{left > right} - int{left < right};
}

int compare_doubles(double left, double right) {
  if (std::isunordered(left, right)) return int{std::isnan(right)} - int{std::isnan(left)};
  return order(left, right);
}

int compare_long_to_double(std::int64_t left, double right) {
  // Rounding keeps order, so only a tie needs a closer look.
  const int rounded = compare_doubles(static_cast<double>(left), right);
  if (rounded != 0) return rounded;
  return right >= 0x1p63 ? -1 : order(left, static_cast<std::int64_t>(right));
}

// Converting the double instead would round it: it may have hundreds of digits.
int compare_decimal_to_double(Decimal left, double right) {
  const decimal::Floor floor = decimal::floor_to_double(left);
  const int floored = compare_doubles(floor.value, right);
  return floored != 0 ? floored : int{!floor.exact};
}

int compare_to_double(Value left, double right) {
  if (left.is_integer()) return compare_long_to_double(left.as_long(), right);
  if (left.type() == Type::kDouble) return compare_doubles(left.as_double(), right);
  return compare_decimal_to_double(left.as_decimal(), right);
}

int compare_numbers(Value left, Value right) {
  if (right.type() == Type::kDouble) return compare_to_double(left, right.as_double());
  if (left.type() == Type::kDouble) return -compare_to_double(right, left.as_double());
  return decimal::compare(left.to_decimal(), right.to_decimal());
}

int compare_bytes(std::string_view left, std::string_view right) {
  return order(left.compare(right), 0);
}

int compare_text(Value left, Value right, const Collator* collator) {
  if (collator != nullptr) return collator->compare(left.as_string(), right.as_string());
  return compare_bytes(left.as_string(), right.as_string());
}

int compare_composites(Value left, Value right, const Collator* collator) {
  const bool named = left.is_document();
  DocumentView::Iterator a = left.as_document().begin();
  DocumentView::Iterator b = right.as_document().begin();
  for (; a != std::default_sentinel && b != std::default_sentinel; ++a, ++b) {
    int result = order(type_rank(a->value.type()), type_rank(b->value.type()));
    if (result == 0 && named) result = compare_bytes(a->name, b->name);
    if (result == 0) result = compare(a->value, b->value, collator);
    if (result != 0) return result;
  }
  return int{a != std::default_sentinel} - int{b != std::default_sentinel};
}

int compare_by_size_first(Value left, Value right) {
  int result = order(left.bytes().size(), right.bytes().size());
  if (result == 0 && left.type() == Type::kBinary) {
    result = order(left.as_binary().subtype, right.as_binary().subtype);
  }
  return result != 0 ? result : compare_bytes(left.bytes(), right.bytes());
}

int compare_code_with_scope(const CodeWithScope& left, const CodeWithScope& right) {
  const int result = compare_bytes(left.code, right.code);
  return result != 0 ? result : compare_composites(left.scope, right.scope, nullptr);
}

}  // namespace

// These are MongoDB's own numbers, because hash_for_index() hashes them.
int type_rank(Type type) {
  switch (type) {
    case Type::kMinKey: return -1;
    case Type::kMissing:
    case Type::kUndefined: return 0;
    case Type::kNull: return 5;
    case Type::kInt:
    case Type::kLong:
    case Type::kDouble:
    case Type::kDecimal: return 10;
    case Type::kString:
    case Type::kSymbol: return 15;
    case Type::kDocument: return 20;
    case Type::kArray: return 25;
    case Type::kBinary: return 30;
    case Type::kObjectId: return 35;
    case Type::kBool: return 40;
    case Type::kDate: return 45;
    case Type::kTimestamp: return 47;
    case Type::kRegex: return 50;
    case Type::kDbPointer: return 55;
    case Type::kCode: return 60;
    case Type::kCodeWithScope: return 65;
    case Type::kMaxKey: break;
  }
  return 127;
}

int compare(Value left, Value right, const Collator* collator) {
  if (left.is_integer() && right.is_integer()) return order(left.as_long(), right.as_long());
  if (left.type() != right.type()) {
    const int by_rank = order(type_rank(left.type()), type_rank(right.type()));
    if (by_rank != 0) return by_rank;
  } else if (left.type() == Type::kDouble) {
    return compare_doubles(left.as_double(), right.as_double());
  }
  switch (left.type()) {
    case Type::kInt:
    case Type::kLong:
    case Type::kDouble:
    case Type::kDecimal: return compare_numbers(left, right);
    case Type::kString:
    case Type::kSymbol: return compare_text(left, right, collator);
    case Type::kDocument:
    case Type::kArray: return compare_composites(left, right, collator);
    case Type::kBinary:
    case Type::kDbPointer: return compare_by_size_first(left, right);
    case Type::kObjectId:
    case Type::kRegex:
    case Type::kCode: return compare_bytes(left.bytes(), right.bytes());
    case Type::kBool: return order(left.as_bool(), right.as_bool());
    case Type::kDate: return order(left.as_date().millis, right.as_date().millis);
    case Type::kTimestamp: return order(left.as_timestamp().bits(), right.as_timestamp().bits());
    case Type::kCodeWithScope:
      return compare_code_with_scope(CodeWithScope(left), CodeWithScope(right));
    default: return 0;
  }
}

}  // namespace ostraca
