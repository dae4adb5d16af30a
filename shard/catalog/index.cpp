#include "shard/catalog/index.h"

#include "server/query/collation.h"
#include "server/query/environment.h"
#include "server/query/match/filter.h"
#include "shard/catalog/index_kind.h"

namespace ostraca::shard {
namespace {

// A filter refers to its bytes, and an Index is copied.
std::shared_ptr<const query::Filter> own_filter(DocumentView source, const Collator* collator) {
  struct Owner {
    Document source;
    query::Filter filter;
  };
  const auto owner = std::make_shared<Owner>(Owner{.source = Document(source)});
  owner->filter = query::parse_filter(owner->source, query::Environment{.collator = collator});
  return {owner, &owner->filter};
}

IndexField parse_field(Value kind) {
  if (kind.is_string()) {
    const bool hashed = kind.as_string() == "hashed";
    return {.hashed = hashed, .derived = !hashed};
  }
  return {.direction = kind.to_double() < 0 ? Direction::kDescending : Direction::kAscending};
}

}  // namespace

IndexUsage::IndexUsage() : since(Date::now()) {}

Index::Index(DocumentView spec, TableId table)
    : spec(spec),
      table(table),
      name(spec["name"].as_string()),
      kind(&index_kind_of(key_pattern())),
      prepare_unique(spec["prepareUnique"].truthy()),
      sparse(spec["sparse"].truthy()),
      hidden(spec["hidden"].truthy()) {
  clustered = spec["clustered"].truthy();
  unique = !clustered && (spec["unique"].truthy() || is_id());
  for (const Element& field : key_pattern()) {
    paths.emplace_back(field.name);
    fields.push_back(parse_field(field.value));
  }
  if (const Value collation = spec["collation"]; collation.is_document()) {
    collator = query::parse_collation(collation.as_document());
  }
  if (const Value filter = spec["partialFilterExpression"]; filter.is_document()) {
    partial_filter = own_filter(filter.as_document(), collator);
  }
  if (const Value seconds = spec["expireAfterSeconds"]; seconds.is_number()) {
    expire_after_seconds = seconds.to_long();
  }
  if (kind->make_key_maker != nullptr) key_maker = kind->make_key_maker(*this);
}

Index Index::with_spec(DocumentView changed) const {
  Index index(changed, table);
  index.ready = ready;
  index.multikey_fields = multikey_fields;
  index.usage = usage;
  if (index.unique && !unique) index.mark_converted();
  return index;
}

}  // namespace ostraca::shard
