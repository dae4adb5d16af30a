#include "shard/bucket/codec/column.h"

#include <algorithm>

#include "shard/bucket/codec/integers.h"
#include "shard/bucket/codec/reals.h"
#include "shard/bucket/codec/values.h"

// A byte with Column::type and flags, the summary if there is one, and the values.
namespace ostraca::shard::codec {
namespace {

// Fewer values are decoded about as fast as their summary, which would be much of their size.
constexpr std::size_t kMinSummarized = 16;
constexpr unsigned kHasBounds = 0x40;
constexpr unsigned kHasTotal = 0x80;

struct Header {
  explicit Header(Reader& in) : byte(in.get<std::uint8_t>()) {}

  Type type() const { return static_cast<Type>(byte & ~(kHasBounds | kHasTotal)); }

  unsigned byte;
};

bool is_integral(Type type) {
  return type == Type::kInt || type == Type::kLong || type == Type::kDate;
}

void put_number(Value number, Buffer& out) {
  if (number.type() == Type::kDouble) return put_real(number.as_double(), out);
  put_signed(out, number.as_long());
}

Value get_number(Reader& in, Type type) {
  if (type == Type::kDouble) return get_real(in);
  require_intact(is_integral(type));
  const auto integer = static_cast<std::int64_t>(in.get_signed());
  if (type == Type::kInt) return static_cast<std::int32_t>(integer);
  return type == Type::kDate ? Value(Date{integer}) : Value(integer);
}

void put_header(Type type, const std::optional<query::NumberRun>& summary, Buffer& out) {
  if (!summary) return out.put(type);
  const unsigned flags = kHasBounds | (summary->total ? kHasTotal : 0);
  out.put(static_cast<std::uint8_t>(static_cast<unsigned>(type) | flags));
  put_number(summary->min, out);
  put_number(summary->max, out);
  if (!summary->total) return;
  put_number(summary->total->high, out);
  put_number(summary->total->low, out);
}

std::optional<query::NumberRun> read_summary(Reader& in, Header header, std::size_t count) {
  if ((header.byte & kHasBounds) == 0) return std::nullopt;
  const Type type = header.type();
  query::NumberRun run{static_cast<std::int64_t>(count), get_number(in, type),
                       get_number(in, type)};
  if ((header.byte & kHasTotal) != 0) {
    const Type total_type = type == Type::kDouble ? type : Type::kLong;
    run.total = {get_number(in, total_type), get_number(in, total_type)};
  }
  return run;
}

void put_real_column(std::span<const Value> values, Buffer& out) {
  Scratch<double> numbers;
  const std::span reals(numbers.data(), values.size());
  std::ranges::transform(values, reals.begin(), &Value::as_double);
  put_header(Type::kDouble, reals.size() < kMinSummarized ? std::nullopt : query::summarize(reals),
             out);
  put_reals(reals, out);
}

void put_integer_column(Type type, std::span<const Value> values, Buffer& out) {
  Scratch<std::int64_t> numbers;
  const std::span integers(numbers.data(), values.size());
  std::ranges::transform(values, integers.begin(), &Value::as_long);
  std::optional<query::NumberRun> summary;
  if (integers.size() >= kMinSummarized) summary = query::summarize(integers, type);
  put_header(type, summary, out);
  put_integers(integers, out);
}

}  // namespace

void put_column(std::span<const Value> values, Buffer& out) {
  const Type type = values.front().type();
  const auto has_type = [type](Value value) { return value.type() == type; };
  if ((type == Type::kDouble || is_integral(type)) && std::ranges::all_of(values, has_type)) {
    return is_integral(type) ? put_integer_column(type, values, out) : put_real_column(values, out);
  }
  out.put(Type::kMissing);
  put_values(values, out);
}

void get_column(std::string_view bytes, std::size_t count, Column& out) {
  Reader in(bytes);
  const Header header(in);
  read_summary(in, header, count);
  out.type = header.type();
  out.arena.clear();
  if (out.type == Type::kDouble) {
    out.reals.resize(count);
    get_reals(in, out.reals);
  } else if (is_integral(out.type)) {
    out.integers.resize(count);
    get_integers(in, out.integers);
  } else {
    require_intact(out.type == Type::kMissing);
    out.values.resize(count);
    get_values(in, out.values, out.arena);
  }
}

std::optional<query::NumberRun> get_summary(std::string_view bytes, std::size_t count) {
  Reader in(bytes);
  const Header header(in);
  return read_summary(in, header, count);
}

}  // namespace ostraca::shard::codec
