// Operators that test and convert types.
#include <algorithm>

#include "server/query/expression/conversion.h"
#include "server/query/expression/extended_json.h"
#include "server/query/expression/operator.h"

namespace ostraca::query {
namespace {

constexpr int kFailedToParse = static_cast<int>(ErrorCode::kFailedToParse);

enum Argument : std::uint8_t { kInput, kTo, kOnError, kOnNull, kFormat, kByteOrder, kBase };

constexpr Signature kConvert{
    9,
    9,
    {{{"input", 9}, {"to", 9}, {"onError"}, {"onNull"}, {"format"}, {"byteOrder"}, {"base"}}}};

Type target_type(const Call& call, Value to) {
  const auto is_named = [&](Type type) {
    if (to.is_string()) return type_name(type) == to.as_string();
    return call.int32(to, kFailedToParse) == static_cast<std::int8_t>(type);
  };
  for (int code = 0; code <= static_cast<int>(Type::kDecimal); ++code) {
    if (is_named(static_cast<Type>(code))) return static_cast<Type>(code);
  }
  if (is_named(Type::kMinKey)) return Type::kMinKey;
  if (is_named(Type::kMaxKey)) return Type::kMaxKey;
  call.reject(to.is_string() ? static_cast<int>(ErrorCode::kBadValue) : kFailedToParse, "a type",
              to);
}

std::uint8_t target_subtype(const Call& call, Value given) {
  constexpr std::int32_t kColumnSubtype = 7;
  constexpr std::int32_t kFirstUserSubtype = 0x80;
  if (given.is_missing()) return 0;
  const std::int32_t subtype = call.int32(call.number(given, 4341108), 4341106);
  if (subtype != static_cast<std::uint8_t>(subtype) ||
      (subtype > kVectorSubtype && subtype < kFirstUserSubtype)) {
    call.reject(4341107, "a subtype from 0 to 9 or from 128 to 255", given);
  }
  if (subtype == kColumnSubtype) call.reject(12910300, "a subtype other than 7", given);
  return static_cast<std::uint8_t>(subtype);
}

template <class Choice>
struct Named {
  std::string_view name;
  Choice choice;
};

constexpr Named<BinaryFormat> kFormats[] = {
    {"auto", BinaryFormat::kAuto},           {"base64", BinaryFormat::kBase64},
    {"base64url", BinaryFormat::kBase64Url}, {"hex", BinaryFormat::kHex},
    {"utf8", BinaryFormat::kUtf8},           {"uuid", BinaryFormat::kUuid},
};
constexpr Named<std::endian> kByteOrders[] = {{"big", std::endian::big},
                                              {"little", std::endian::little}};
constexpr int kBases[] = {2, 8, 10, 16};

void read_options(const Call& call, Conversion& conversion) {
  if (const Value given = call.evaluate(kBase); !given.is_nullish()) {
    conversion.base = call.int32(given, 3501300);
    if (std::ranges::count(kBases, *conversion.base) == 0) {
      call.reject(3501301, "a base of 2, 8, 10 or 16", given);
    }
  }
  if (const Value given = call.evaluate(kFormat); !given.is_nullish()) {
    conversion.format = call.row_named(kFormats, call.string(given, 4341114), 4341125).choice;
  }
  if (const Value given = call.evaluate(kByteOrder); !given.is_nullish()) {
    conversion.byte_order =
        call.row_named(kByteOrders, call.string(given, 9130001), 9130002).choice;
  }
}

Value convert(const Call& call) {
  const Value input = call.evaluate(kInput);
  const Value to = call.evaluate(kTo);
  Conversion conversion{Type::kMissing};
  if (!to.is_nullish()) {
    conversion.target = target_type(call, to.is_document() ? to.as_document()["type"] : to);
  }
  if (input.is_nullish()) return call.evaluate_or(kOnNull, Value::null());
  if (to.is_nullish()) return Value::null();
  if (conversion.target == Type::kBinary && to.is_document()) {
    conversion.subtype = target_subtype(call, to.as_document()["subtype"]);
  }
  read_options(call, conversion);
  return call.or_on_error(kOnError, [&] { return convert_value(input, conversion, call.frame); });
}

template <Type kTarget, BinaryFormat kBinaryFormat, std::uint8_t kSubtype>
Value convert_to(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  return convert_value(input, {kTarget, kSubtype, kBinaryFormat}, call.frame);
}

NodePtr parse_shorthand(const Operator& self, Value spec, Parser& parser) {
  Arguments arguments = parse_listed_arguments(self, spec, parser);
  if (arguments.size() != 1) fail(ErrorCode{50723}, "{} takes exactly one argument", self.name);
  return make_call(self, std::move(arguments), parser);
}

template <Type kTarget, BinaryFormat kBinaryFormat = BinaryFormat::kAuto, std::uint8_t kSubtype = 0>
constexpr Operator shorthand(std::string_view name) {
  return {.name = name,
          .evaluate = convert_to<kTarget, kBinaryFormat, kSubtype>,
          .parse = parse_shorthand};
}

Value type_of(const Call& call) { return type_name(call.evaluate(0).type()); }
Value is_number(const Call& call) { return call.evaluate(0).is_number(); }

Value subtype_of(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  if (input.type() != Type::kBinary) call.reject(10389300, "binary data", input);
  return std::int32_t{input.as_binary().subtype};
}

constexpr Signature kSerialize{9, 9, {{{"input", 9}, {"onError"}, {"relaxed"}}}};
constexpr Signature kDeserialize{9, 9, {{{"input", 9}, {"onError"}}}};

Value serialize(const Call& call) {
  const Value input = call.evaluate(0);
  const Value relaxed = call.evaluate_or(2, true);
  if (relaxed.type() != Type::kBool) {
    call.reject(static_cast<int>(ErrorCode::kBadValue), "a boolean as relaxed", relaxed);
  }
  if (input.is_missing()) return Value::null();
  return call.or_on_error(1,
                          [&] { return to_extended_json(input, relaxed.as_bool(), call.frame); });
}

Value deserialize(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_missing()) return Value::null();
  return call.or_on_error(1, [&] { return from_extended_json(input, call.frame); });
}

constexpr Operator kOperators[] = {
    {"$convert", convert, {}, &kConvert},
    {"$deserializeEJSON", deserialize, {}, &kDeserialize},
    {"$isNumber", is_number, {1, 1}},
    {"$serializeEJSON", serialize, {}, &kSerialize},
    {.name = "$subtype", .evaluate = subtype_of, .arity = {1, 1}, .unstable = true},
    shorthand<Type::kArray>("$toArray"),
    shorthand<Type::kBool>("$toBool"),
    shorthand<Type::kDate>("$toDate"),
    shorthand<Type::kDecimal>("$toDecimal"),
    shorthand<Type::kDouble>("$toDouble"),
    shorthand<Type::kInt>("$toInt"),
    shorthand<Type::kLong>("$toLong"),
    shorthand<Type::kDocument>("$toObject"),
    shorthand<Type::kObjectId>("$toObjectId"),
    shorthand<Type::kString>("$toString"),
    shorthand<Type::kBinary, BinaryFormat::kUuid, Binary::kUuidSubtype>("$toUUID"),
    {"$type", type_of, {1, 1}},
};

}  // namespace

std::span<const Operator> conversion_operators() { return kOperators; }

}  // namespace ostraca::query
