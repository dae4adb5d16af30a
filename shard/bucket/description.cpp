#include "shard/bucket/description.h"

namespace ostraca::shard {

SeenBucket SeenBucket::decode(DocumentView encoded) {
  return {encoded["k"].bytes(), static_cast<std::uint64_t>(encoded["e"].as_long()), encoded["v"],
          encoded["b"].bytes()};
}

void SeenBucket::encode(Builder& out) const {
  out.add("k", Binary{key}).add("e", static_cast<std::int64_t>(edition));
  out.add("v", meta).add("b", Binary{bytes});
}

Document BucketDescription::of_change(const Collection& collection, const SeenBucket& seen) {
  BucketDescription description{special_fields(*collection.series), seen.meta};
  const Buffer excerpt =
      Bucket(seen.bytes).excerpt(description.logged_fields(collection.keeps_images()));
  description.excerpt = excerpt.view();
  return description.encode();
}

BucketDescription BucketDescription::decode(DocumentView encoded) {
  return {{encoded["t"].bytes(), encoded["m"].bytes()}, encoded["v"], encoded["b"].bytes()};
}

Document BucketDescription::encode() const {
  return {{"t", fields.time},
          {"m", fields.meta},
          {"v", meta},
          {"b", excerpt.empty() ? Value() : Value(Binary{excerpt})}};
}

query::NeededFields BucketDescription::logged_fields(bool is_whole) const {
  if (is_whole) return query::NeededFields::everything();
  query::NeededFields needed;
  needed.add("_id");
  needed.add(fields.time);
  if (!fields.meta.empty()) needed.add(fields.meta);
  return needed;
}

}  // namespace ostraca::shard
