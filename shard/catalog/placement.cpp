#include "shard/catalog/placement.h"

#include "proto/fields.h"

namespace ostraca::shard {

Document Placement::encode() const {
  const std::string ranges = owned.encode();
  const std::string gone = leaving ? cluster::KeyRanges(*leaving).encode() : std::string();
  return {{"version", version},           {"key", key ? Value(key->pattern()) : Value()},
          {"owned", Binary{ranges}},      {"frozen", frozen},
          {"hasOrphans", has_orphans},    {"receiving", receiving},
          {"unsplittable", unsplittable}, {"leaving", leaving ? Value(Binary{gone}) : Value()}};
}

Placement Placement::decode(DocumentView stored) {
  const Fields fields(stored, "placement");
  Placement placement{
      .version = fields.time("version"),
      .unsplittable = fields.flag("unsplittable"),
      .owned = cluster::KeyRanges::decode(fields.required("owned", Type::kBinary).bytes()),
      .frozen = fields.flag("frozen"),
      .has_orphans = fields.flag("hasOrphans"),
      .receiving = fields.flag("receiving")};
  if (fields.has("key")) placement.key.emplace(fields.document("key"));
  if (fields.has("leaving")) {
    const auto gone = cluster::KeyRanges::decode(fields.required("leaving", Type::kBinary).bytes());
    for (const cluster::KeyRange& range : gone.ranges()) placement.leaving = range;
  }
  return placement;
}

Document DatabasePlacement::encode() const {
  return {{"version", version}, {"primary", primary}, {"dropping", dropping}};
}

DatabasePlacement DatabasePlacement::decode(DocumentView stored) {
  const Fields fields(stored, "database");
  return {.version = fields.time("version"),
          .primary = fields.flag("primary"),
          .dropping = fields.flag("dropping")};
}

}  // namespace ostraca::shard
