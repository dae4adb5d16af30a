#include "proto/fields.h"

#include <algorithm>

#include "proto/decimal.h"
#include "proto/error.h"

namespace ostraca {
namespace {

constexpr std::string_view kNumberTypes = "[long, int, decimal, double]";

std::string qualified(std::string_view context, std::string_view name) {
  return context.empty() ? std::string(name) : fmt::format("{}.{}", context, name);
}

void require_element_type(const Fields& fields, std::string_view array_name, const Element& element,
                          Type type) {
  if (element.value.type() == type) return;
  fields.fail_type(qualified(array_name, element.name), element.value, type_name(type));
}

std::int64_t round_to_long(Decimal number) {
  // A sum of 34 digits has no room for a fraction.
  static const Decimal shift = decimal::parse("2E33").value_or(Decimal());
  return decimal::to_long(decimal::subtract(decimal::add(number, shift), shift));
}

}  // namespace

const Fields& Fields::allow_only(std::initializer_list<std::string_view> names) const {
  std::uint64_t seen = 0;
  INVARIANT(names.size() <= 64);
  for (const Element& element : document_) {
    const auto* found = std::ranges::find(names, element.name);
    if (found == names.end()) fail_unknown(element.name);
    const std::uint64_t bit = std::uint64_t{1} << (found - names.begin());
    if ((seen & bit) != 0) fail_repeated(element.name);
    seen |= bit;
  }
  return *this;
}

Value Fields::required(std::string_view name) const {
  const Value value = document_[name];
  if (value.is_missing()) fail_missing(name);
  return value;
}

Value Fields::required(std::string_view name, Type type) const {
  const Value value = optional(name, type);
  if (value.is_missing()) fail_missing(name);
  return value;
}

Value Fields::optional(std::string_view name, Type type) const {
  const Value value = document_[name];
  if (value.type() == type) return value;
  if (!value.is_nullish()) fail_type(name, value, type_name(type));
  return {};
}

std::string_view Fields::string(std::string_view name) const {
  return required(name, Type::kString).as_string();
}

std::string_view Fields::string_or(std::string_view name, std::string_view fallback) const {
  const Value value = optional(name, Type::kString);
  return value.is_missing() ? fallback : value.as_string();
}

DocumentView Fields::document(std::string_view name) const {
  return required(name, Type::kDocument).as_document();
}

DocumentView Fields::document_or_empty(std::string_view name) const {
  const Value value = optional(name, Type::kDocument);
  return value.is_missing() ? DocumentView() : value.as_document();
}

DocumentView Fields::array(std::string_view name) const {
  return required(name, Type::kArray).as_document();
}

DocumentView Fields::array_or_empty(std::string_view name) const {
  const Value value = optional(name, Type::kArray);
  return value.is_missing() ? DocumentView() : value.as_document();
}

std::vector<DocumentView> Fields::documents(std::string_view name) const {
  std::vector<DocumentView> documents;
  for (const Element& element : array_or_empty(name)) {
    require_element_type(*this, name, element, Type::kDocument);
    documents.push_back(element.value.as_document());
  }
  return documents;
}

std::vector<std::string_view> Fields::strings(std::string_view name) const {
  std::vector<std::string_view> strings;
  for (const Element& element : array_or_empty(name)) {
    require_element_type(*this, name, element, Type::kString);
    strings.push_back(element.value.as_string());
  }
  return strings;
}

ClusterTime Fields::time(std::string_view name) const {
  return required(name, Type::kTimestamp).as_timestamp();
}

Uuid Fields::uuid(std::string_view name) const {
  const Value value = required(name, Type::kBinary);
  if (!value.is_uuid()) fail_type(name, value, "UUID");
  return value.as_uuid();
}

std::int64_t Fields::integer(std::string_view name) const {
  const std::optional<std::int64_t> number = optional_integer(name);
  if (!number) fail_missing(name);
  return *number;
}

std::optional<std::int64_t> Fields::optional_integer(std::string_view name) const {
  const Value value = document_[name];
  if (value.is_nullish()) return std::nullopt;
  if (!value.is_number()) fail_type(name, value, kNumberTypes);
  if (value.type() == Type::kDecimal) return round_to_long(value.as_decimal());
  return value.to_long();
}

std::optional<std::int64_t> Fields::optional_count(std::string_view name) const {
  const std::optional<std::int64_t> count = optional_integer(name);
  if (count && *count < 0) {
    fail(ErrorCode::kBadValue, "BSON field '{}' value must be >= 0, actual value '{}'", name,
         *count);
  }
  return count;
}

bool Fields::flag(std::string_view name, bool fallback) const {
  const Value value = document_[name];
  if (value.is_nullish()) return fallback;
  if (value.type() != Type::kBool && !value.is_number()) fail_type(name, value, "bool");
  return value.truthy();
}

bool Fields::strict_bool(std::string_view name, bool fallback) const {
  const Value value = document_[name];
  if (value.is_missing()) return fallback;
  if (value.type() != Type::kBool) fail_type(name, value, "bool");
  return value.as_bool();
}

void Fields::fail_type(std::string_view name, Value found, std::string_view expected) const {
  fail(ErrorCode::kTypeMismatch, "BSON field '{}' is the wrong type '{}', expected type '{}'",
       qualified(context_, name), type_name(found.type()), expected);
}

void Fields::fail_missing(std::string_view name) const {
  fail(ErrorCode::kIDLFailedToParse, "BSON field '{}' is missing but a required field",
       qualified(context_, name));
}

void Fields::fail_unknown(std::string_view name) const {
  fail(ErrorCode::kIDLUnknownField, "BSON field '{}' is an unknown field.",
       qualified(context_, name));
}

void Fields::fail_repeated(std::string_view name) const {
  fail(ErrorCode::kIDLDuplicateField, "BSON field '{}' is a duplicate field",
       qualified(context_, name));
}

}  // namespace ostraca
