// The operators that give another value each time.
#include "server/query/expression/operator.h"

namespace ostraca::query {
namespace {

Value random_fraction(const Call&) { return static_cast<double>(random_bits() >> 11) * 0x1p-53; }
Value current_date(const Call&) { return Date::now(); }
Value create_uuid(const Call& call) { return call.frame.keep(Uuid::generate()); }
Value create_object_id(const Call& call) { return call.frame.keep(ObjectId::generate()); }

template <int kCodeIfNotEmpty>
NodePtr parse_empty(const Operator& self, Value spec, Parser& parser) {
  if (!spec.is_document() && !spec.is_array()) {
    fail(ErrorCode{10065}, "{} takes an object", self.name);
  }
  if (!spec.as_document().empty()) {
    fail(ErrorCode{kCodeIfNotEmpty}, "{} takes no arguments", self.name);
  }
  return make_call(self, {}, parser);
}

constexpr Signature kNoParameters{9, 9, {}};

constexpr Operator kOperators[] = {
    {"$createObjectId", create_object_id, {}, &kNoParameters, nullptr, true, true},
    {"$createUUID", create_uuid, {}, nullptr, parse_empty<10081901>, true, true},
    {"$currentDate", current_date, {}, nullptr, parse_empty<9428201>, true, true},
    {"$rand", random_fraction, {}, nullptr, parse_empty<3040501>, true},
};

}  // namespace

std::span<const Operator> varying_operators() { return kOperators; }

}  // namespace ostraca::query
