#pragma once

#include <cmath>
#include <limits>
#include <random>
#include <string>

#include "proto/arena.h"
#include "proto/decimal.h"

namespace ostraca::test {

// Seeded values of every BSON type. They are drawn from few choices, many of them edge cases, so
// that ties and near ties are common. What it returns lives as long as it does.
class RandomBson {
 public:
  explicit RandomBson(std::uint64_t seed) : random_(seed) {}

  std::size_t below(std::size_t limit) { return random_() % limit; }

  // `depth` bounds the levels of documents and arrays.
  Value value(int depth = 2) {
    switch (below(depth > 0 ? 10 : 7)) {
      case 0:
      case 1:
      case 2: return number();
      case 3: return text();
      case 4:
      case 5:
      case 6: return other_scalar();
      case 7: return document(depth);
      case 8: return array(depth);
      default: return below(4) == 0 ? code_with_scope(depth) : Value(document(depth));
    }
  }

  DocumentView document(int depth = 2) {
    Builder builder;
    for (std::size_t left = below(4); left > 0; --left) {
      const std::string_view field = name();
      builder.add(field, value(depth - 1));
    }
    return arena_.copy_document(builder.finish_view());
  }

  Value array(int depth = 2) {
    Builder builder;
    for (std::size_t left = below(4); left > 0; --left) builder.push(value(depth - 1));
    return Value::array(arena_.copy_document(builder.finish_view()));
  }

  Value number() {
    switch (below(7)) {
      case 0: return static_cast<std::int32_t>(integer());
      case 1: return integer();
      case 2: return static_cast<double>(integer());
      case 3: return real();
      case 4: return arena_.copy(decimal::from_long(integer()));
      case 5: return arena_.copy(decimal::from_double(real()));
      default: return arena_.copy(edge_decimal());
    }
  }

  std::string_view text() {
    constexpr std::string_view kPieces[] = {"a", "b", "A", {"\0", 1}, "\1", "é", "\U0001F600"};
    std::string joined;
    for (std::size_t left = below(4); left > 0; --left) joined += pick(kPieces);
    return arena_.copy_bytes(joined);
  }

 private:
  template <class T, std::size_t kCount>
  T pick(const T (&choices)[kCount]) {
    return choices[below(kCount)];
  }

  std::string_view name() { return pick<std::string_view>({"", "a", "ab", "b", "é"}); }

  std::int64_t integer() {
    if (below(8) == 0) return static_cast<std::int64_t>(random_());
    const auto base =
        pick<std::uint64_t>({0, 0, 0, 1ULL << 31, 1ULL << 53, 1ULL << 62, 1ULL << 63});
    const std::uint64_t near = base + below(5) - 2;
    return static_cast<std::int64_t>(below(2) == 0 ? near : -near);
  }

  double real() {
    using Limits = std::numeric_limits<double>;
    if (below(8) == 0) return std::bit_cast<double>(random_());
    double edge = pick({0.0, 0.1, 0.5, 1.0, 0x1p53, 0x1p63, Limits::denorm_min(), Limits::max(),
                        Limits::infinity(), Limits::quiet_NaN()});
    if (below(3) == 0) edge = std::nextafter(edge, pick({0.0, Limits::infinity()}));
    return below(2) == 0 ? edge : -edge;
  }

  Decimal edge_decimal() {
    if (below(8) == 0) return {random_(), random_()};
    const std::string digits = pick<const char*>({"0",
                                                  "0E+100",
                                                  "0.1",
                                                  "0.10",
                                                  "1.000",
                                                  "0.1000000000000000055511151231257827",
                                                  "0.1000000000000000055511151231257828",
                                                  "9007199254740992.5",
                                                  "9223372036854775807.5",
                                                  "1E-6176",
                                                  "2E-6176",
                                                  "1E-400",
                                                  "4.9E-324",
                                                  "5E-324",
                                                  "1.8E+308",
                                                  "1E+400",
                                                  "10E+399",
                                                  "9.999999999999999999999999999999999E+6144",
                                                  "Infinity",
                                                  "NaN"});
    return decimal::parse(below(2) == 0 ? digits : "-" + digits).value();
  }

  Value other_scalar() {
    switch (below(10)) {
      case 0: return pick({Value::null(), Value::undefined(), Value::min_key(), Value::max_key()});
      case 1: return below(2) == 0;
      case 2: return Date{integer()};
      case 3: return ClusterTime::from_bits(static_cast<std::uint64_t>(integer()));
      case 4: return Binary{text(), pick<std::uint8_t>({0, 5, 0x80})};
      case 5: return {Type::kSymbol, text()};
      case 6: return {Type::kCode, text()};
      case 7: return arena_.copy(object_id());
      case 8: return regex();
      default: return db_pointer();
    }
  }

  ObjectId object_id() {
    ObjectId id;
    const char byte = pick({'\0', '\1', '\xFF'});
    id.bytes[below(id.bytes.size())] = byte;
    return id;
  }

  Value regex() {
    std::string bytes(name());
    bytes += '\0';
    bytes += pick<const char*>({"", "i", "im"});
    bytes += '\0';
    return {Type::kRegex, arena_.copy_bytes(bytes)};
  }

  Value db_pointer() {
    Buffer bytes;
    append_encoded(bytes, name());
    append_encoded(bytes, object_id());
    return {Type::kDbPointer, arena_.copy_bytes(bytes.view())};
  }

  Value code_with_scope(int depth) {
    Buffer bytes;
    bytes.extend(sizeof(std::uint32_t));
    append_encoded(bytes, name());
    append_encoded(bytes, document(depth));
    store(bytes.data(), static_cast<std::uint32_t>(bytes.size()));
    return {Type::kCodeWithScope, arena_.copy_bytes(bytes.view())};
  }

  static void append_encoded(Buffer& bytes, Value value) {
    value.write(bytes.extend(value.encoded_size()));
  }

  std::mt19937_64 random_;
  Arena arena_;
};

}  // namespace ostraca::test
