#include "server/query/match/operands.h"

#include <limits>

#include "proto/error.h"
#include "proto/json.h"

namespace ostraca::query {
namespace {

constexpr ErrorCode kOptionsBeforeRegexFlags{51074};
constexpr ErrorCode kOptionsAfterRegexFlags{51075};

// Each bit of a mask becomes a position, which takes 32 times the memory.
constexpr std::size_t kMaxMaskBytes = std::size_t{1} << 20;

std::optional<std::int32_t> to_count(Value value) {
  const std::optional<std::int64_t> number = value.to_exact_long();
  if (!number || *number < 0 || *number > std::numeric_limits<std::int32_t>::max()) return {};
  return static_cast<std::int32_t>(*number);
}

bool is_bson_type(std::int64_t number) {
  return (number >= 1 && number <= static_cast<int>(Type::kDecimal)) || number == -1 ||
         number == static_cast<int>(Type::kMaxKey);
}

void add_type_alias(std::string_view alias, TypeSet& types) {
  if (alias == "number") {
    for (const Type type : {Type::kInt, Type::kLong, Type::kDouble, Type::kDecimal}) {
      types.set(static_cast<std::size_t>(type));
    }
    return;
  }
  for (int number = -1; number <= static_cast<int>(Type::kMaxKey); ++number) {
    const auto byte = static_cast<std::uint8_t>(number);
    if (is_bson_type(number) && type_name(static_cast<Type>(byte)) == alias) {
      types.set(byte);
      return;
    }
  }
  fail(ErrorCode::kBadValue, "Unknown type name alias: {}", alias);
}

void add_type(Value type, TypeSet& types) {
  if (type.is_string()) {
    add_type_alias(type.as_string(), types);
    return;
  }
  if (!type.is_number()) {
    fail(ErrorCode::kTypeMismatch, "type must be represented as a number or a string");
  }
  const std::optional<std::int64_t> number = type.to_exact_long();
  if (!number || !is_bson_type(*number)) {
    fail(ErrorCode::kBadValue, "Invalid numerical type code: {}", describe(type));
  }
  types.set(static_cast<std::uint8_t>(*number));
}

BitPositions bits_set_in(std::string_view bytes) {
  if (bytes.size() > kMaxMaskBytes) {
    fail(ErrorCode::kBadValue, "A bit mask may have at most {} bytes", kMaxMaskBytes);
  }
  BitPositions bits;
  for (std::uint32_t bit = 0; bit < bytes.size() * 8; ++bit) {
    if (((bytes[bit / 8] >> (bit % 8)) & 1) != 0) bits.push_back(bit);
  }
  return bits;
}

}  // namespace

Pattern parse_pattern(Regex source) {
  if (source.pattern.find('\0') != std::string_view::npos) {
    fail(ErrorCode::kBadValue, "Regular expression cannot contain an embedded null byte");
  }
  return {source, CompiledRegex(source.pattern, source.flags)};
}

Pattern parse_pattern_with_options(Value regex, DocumentView operators) {
  if (!regex.is_string() && regex.type() != Type::kRegex) {
    fail(ErrorCode::kBadValue, "$regex has to be a string");
  }
  Regex source = regex.is_string() ? Regex{regex.as_string(), {}} : regex.as_regex();
  const bool has_own_flags = !source.flags.empty();
  bool regex_seen = false;
  for (const auto& [name, options] : operators) {
    regex_seen = regex_seen || name == "$regex";
    if (name != "$options") continue;
    if (!options.is_string()) fail(ErrorCode::kBadValue, "$options has to be a string");
    if (!has_own_flags) {
      source.flags = options.as_string();
    } else if (regex_seen || !options.as_string().empty()) {
      fail(regex_seen ? kOptionsAfterRegexFlags : kOptionsBeforeRegexFlags,
           "options set in both $regex and $options");
    }
  }
  return parse_pattern(source);
}

Modulo parse_modulo(Value operand) {
  if (!operand.is_array()) fail(ErrorCode::kBadValue, "malformed mod, needs to be an array");
  const std::vector<Value> numbers = elements_of(operand.as_document());
  if (numbers.size() != 2) {
    fail(ErrorCode::kBadValue, "malformed mod, {} elements",
         numbers.size() < 2 ? "not enough" : "too many");
  }
  const std::optional<std::int64_t> divisor = truncate_to_long(numbers[0]);
  const std::optional<std::int64_t> remainder = truncate_to_long(numbers[1]);
  if (!divisor || !remainder) {
    fail(ErrorCode::kBadValue, "malformed mod, the {} is not a number within 64 bits",
         divisor ? "remainder" : "divisor");
  }
  if (*divisor == 0) fail(ErrorCode::kBadValue, "divisor cannot be 0");
  return {*divisor, *remainder};
}

TypeSet parse_types(Value operand) {
  TypeSet types;
  if (operand.is_array()) {
    for (const Element& element : operand.as_document()) add_type(element.value, types);
  } else {
    add_type(operand, types);
  }
  if (types.none()) fail(ErrorCode::kFailedToParse, "$type must match at least one type");
  return types;
}

BitPositions parse_bit_positions(const Element& operand) {
  const auto& [name, value] = operand;
  if (value.type() == Type::kBinary) return bits_set_in(value.as_binary().data);
  if (value.is_number()) {
    const std::int64_t mask = value.to_exact_long().value_or(-1);
    if (mask < 0) {
      fail(ErrorCode::kFailedToParse, "{} needs a non-negative 64-bit integer, not {}", name,
           describe(value));
    }
    return bits_set_in({reinterpret_cast<const char*>(&mask), sizeof mask});
  }
  if (!value.is_array()) {
    fail(ErrorCode::kBadValue, "{} takes an array, a number or binary data, not {}", name,
         describe(value));
  }
  BitPositions bits;
  for (const Element& element : value.as_document()) {
    const std::optional<std::int32_t> bit = to_count(element.value);
    if (!bit) {
      fail(ErrorCode::kBadValue, "A bit position must be a non-negative 32-bit integer, not {}",
           describe(element.value));
    }
    bits.push_back(*bit);
  }
  return bits;
}

std::int32_t parse_array_size(Value operand) {
  const std::optional<std::int32_t> size = to_count(operand);
  if (!size) {
    fail(ErrorCode::kBadValue, "$size needs a non-negative 32-bit integer, not {}",
         describe(operand));
  }
  return *size;
}

std::optional<std::int64_t> truncate_to_long(Value value) {
  if (value.is_integer()) return value.as_long();
  if (!value.is_number() || value.is_nan()) return std::nullopt;
  constexpr double kAboveLongs = 0x1p63;
  if (compare(value, kAboveLongs) >= 0 || compare(value, -kAboveLongs) < 0) return std::nullopt;
  return value.to_long();
}

}  // namespace ostraca::query
