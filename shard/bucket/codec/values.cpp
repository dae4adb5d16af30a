#include "shard/bucket/codec/values.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "proto/error.h"
#include "proto/validate.h"
#include "shard/bucket/codec/dictionary.h"
#include "shard/bucket/codec/distinct.h"
#include "shard/bucket/codec/integers.h"
#include "shard/bucket/codec/object_ids.h"
#include "shard/bucket/codec/reals.h"

// The count of types, the types, each value's place among them unless there is only one, and the
// values of each type.
namespace ostraca::shard::codec {
namespace {

using Values = std::span<const Value>;

// JavaScript has only doubles, and its drivers write the whole ones as ints. Such a column is
// one series of numbers, whose types follow from their values.
constexpr auto kWholeAsInt = static_cast<Type>(0x40);
constexpr std::size_t kMaxTypes = 21;

// Scratch space that is not cleared first.
union ScratchValues {
  ScratchValues() {}
  Value at[kMaxValues];
};

template <class Part>
void put_part(Values values, Buffer& out, Part part) {
  Scratch<std::int64_t> integers;
  std::ranges::transform(values, integers.begin(), part);
  put_integers({integers.data(), values.size()}, out);
}

// Calls combine(value, integer) for each value, to set or complete it.
template <class Combine>
void get_part(Reader& in, std::span<Value> values, Combine combine) {
  Scratch<std::int64_t> integers;
  get_integers(in, {integers.data(), values.size()});
  for (std::size_t i = 0; i < values.size(); ++i) combine(values[i], integers[i]);
}

void put_inline(Values values, Buffer& out) {
  put_part(values, out, [](Value value) { return value.as_long(); });
}

template <class T>
void get_inline(Reader& in, Type, std::span<Value> values, Arena&) {
  get_part(in, values, [](Value& value, std::int64_t integer) { value = static_cast<T>(integer); });
}

void get_timestamps(Reader& in, Type, std::span<Value> values, Arena&) {
  get_part(in, values, [](Value& value, std::int64_t bits) {
    value = ClusterTime::from_bits(static_cast<std::uint64_t>(bits));
  });
}

Value whole_as_int(double number) {
  if (!(std::abs(number) <= std::numeric_limits<std::int32_t>::max())) return number;
  const auto whole = static_cast<std::int32_t>(number);
  const bool same = std::bit_cast<std::uint64_t>(static_cast<double>(whole)) ==
                    std::bit_cast<std::uint64_t>(number);
  return same ? Value(whole) : Value(number);
}

bool is_int_or_double(Value value) {
  return value.type() == Type::kInt || value.type() == Type::kDouble;
}

double real_of(Value number) {
  return number.type() == Type::kInt ? number.as_int() : number.as_double();
}

void put_doubles(Values values, Buffer& out) {
  Scratch<double> reals;
  std::ranges::transform(values, reals.begin(), real_of);
  put_reals({reals.data(), values.size()}, out);
}

void get_doubles(Reader& in, Type type, std::span<Value> values, Arena&) {
  Scratch<double> reals;
  get_reals(in, {reals.data(), values.size()});
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = type == kWholeAsInt ? whole_as_int(reals[i]) : Value(reals[i]);
  }
}

// The low half is the digits, and the high half mostly the exponent.
void put_decimals(Values values, Buffer& out) {
  for (const std::size_t offset : {std::size_t{0}, sizeof(std::int64_t)}) {
    put_part(values, out,
             [offset](Value value) { return load<std::int64_t>(value.bytes().data() + offset); });
  }
}

void get_decimals(Reader& in, Type, std::span<Value> values, Arena& arena) {
  char* const bytes = arena.allocate(values.size() * sizeof(Decimal));
  for (const std::size_t offset : {std::size_t{0}, sizeof(std::int64_t)}) {
    char* next = bytes;
    get_part(in, values, [&next, offset](Value& value, std::int64_t half) {
      store(next + offset, half);
      value = Value(Type::kDecimal, {std::exchange(next, next + sizeof(Decimal)), sizeof(Decimal)});
    });
  }
}

void put_nothing(Values, Buffer&) {}

void get_nothing(Reader&, Type type, std::span<Value> values, Arena&) {
  const char* nowhere = "";
  std::ranges::fill(values, Value::read(type, nowhere));
}

void put_bytes(Values values, Buffer& out) {
  put_dictionary(values.size(), [values](std::size_t i) { return values[i].bytes(); }, out);
}

// Readers trust the sizes within a value, so it is checked as the one field of a document.
void require_well_formed(Value value) {
  Builder wrapper;
  try {
    const DocumentView wrapped = validate_document(wrapper.add("", value).finish_view().bytes());
    require_intact(wrapped.front().value.identical(value));
  } catch (const Error&) {
    fail_damaged();
  }
}

void get_bytes(Reader& in, Type type, std::span<Value> values, Arena& arena) {
  const bool is_bare = type == Type::kString || type == Type::kBinary;
  ScratchValues entries;
  std::size_t count = 0;
  Scratch<std::int64_t> places;
  const auto add_entry = [&](std::string_view bytes) {
    entries.at[count] = Value(type, bytes);
    if (!is_bare) require_well_formed(entries.at[count]);
    ++count;
  };
  get_dictionary(in, add_entry, {places.data(), values.size()}, arena);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = entries.at[places[i]];
}

void put_binaries(Values values, Buffer& out) {
  put_bytes(values, out);
  put_part(values, out, [](Value value) { return value.as_binary().subtype; });
}

void get_binaries(Reader& in, Type type, std::span<Value> values, Arena& arena) {
  get_bytes(in, type, values, arena);
  get_part(in, values, [](Value& value, std::int64_t subtype) {
    value = Binary{value.bytes(), static_cast<std::uint8_t>(subtype)};
  });
}

void get_ids(Reader& in, Type, std::span<Value> values, Arena& arena) {
  get_object_ids(in, values, arena);
}

struct Codec {
  Type type;
  void (*put)(Values, Buffer&);
  void (*get)(Reader&, Type, std::span<Value>, Arena&);
};
constexpr Codec kCodecs[] = {
    {Type::kObjectId, put_object_ids, get_ids},
    {Type::kString, put_bytes, get_bytes},
    {kWholeAsInt, put_doubles, get_doubles},
    {Type::kBool, put_inline, get_inline<bool>},
    {Type::kDouble, put_doubles, get_doubles},
    {Type::kInt, put_inline, get_inline<std::int32_t>},
    {Type::kLong, put_inline, get_inline<std::int64_t>},
    {Type::kDate, put_inline, get_inline<Date>},
    {Type::kTimestamp, put_inline, get_timestamps},
    {Type::kDecimal, put_decimals, get_decimals},
    {Type::kBinary, put_binaries, get_binaries},
    {Type::kNull, put_nothing, get_nothing},
    {Type::kUndefined, put_nothing, get_nothing},
    {Type::kMinKey, put_nothing, get_nothing},
    {Type::kMaxKey, put_nothing, get_nothing},
    {Type::kDocument, put_bytes, get_bytes},
    {Type::kArray, put_bytes, get_bytes},
    {Type::kRegex, put_bytes, get_bytes},
    {Type::kDbPointer, put_bytes, get_bytes},
    {Type::kCode, put_bytes, get_bytes},
    {Type::kSymbol, put_bytes, get_bytes},
    {Type::kCodeWithScope, put_bytes, get_bytes},
};

const Codec& codec_of(Type type) {
  const auto* codec = std::ranges::find(kCodecs, type, &Codec::type);
  require_intact(codec != std::end(kCodecs));
  return *codec;
}

void put_one_type(Type type, Values values, Buffer& out) {
  put_varint(out, 1);
  out.put(type);
  codec_of(type).put(values, out);
}

void put_mixed(Values values, Buffer& out) {
  const bool whole_are_ints = std::ranges::all_of(values, [](Value value) {
    return !is_int_or_double(value) || whole_as_int(real_of(value)).type() == value.type();
  });
  Distinct<Type> types(kMaxTypes);
  Scratch<std::int64_t> places;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const bool is_merged = whole_are_ints && is_int_or_double(values[i]);
    places[i] = static_cast<std::int64_t>(types.number(is_merged ? kWholeAsInt : values[i].type()));
  }
  if (types.size() == 1) return put_one_type(types[0], values, out);

  put_varint(out, types.size());
  for (std::size_t place = 0; place < types.size(); ++place) out.put(types[place]);
  put_integers({places.data(), values.size()}, out);
  ScratchValues group;
  for (std::size_t place = 0; place < types.size(); ++place) {
    std::size_t count = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (std::cmp_equal(places[i], place)) group.at[count++] = values[i];
    }
    codec_of(types[place]).put({group.at, count}, out);
  }
}

void get_mixed(Reader& in, std::string_view types, std::span<Value> values, Arena& arena) {
  Scratch<std::int64_t> numbers;
  const std::span places(numbers.data(), values.size());
  get_indexes(in, types.size(), places);
  ScratchValues group;
  for (std::int64_t place = 0; place < std::ssize(types); ++place) {
    const auto type = static_cast<Type>(types[place]);
    const std::size_t count = std::ranges::count(places, place);
    require_intact(count > 0);
    codec_of(type).get(in, type, {group.at, count}, arena);
    const Value* next = group.at;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (places[i] == place) values[i] = *next++;
    }
  }
}

}  // namespace

void put_values(Values values, Buffer& out) {
  const Type type = values.front().type();
  const auto has_type = [type](Value value) { return value.type() == type; };
  if (std::ranges::all_of(values, has_type)) return put_one_type(type, values, out);
  put_mixed(values, out);
}

void get_values(Reader& in, std::span<Value> values, Arena& arena) {
  const std::string_view types = in.take(in.get_count(1, kMaxTypes));
  if (types.size() > 1) return get_mixed(in, types, values, arena);
  const auto type = static_cast<Type>(types.front());
  codec_of(type).get(in, type, values, arena);
}

}  // namespace ostraca::shard::codec
