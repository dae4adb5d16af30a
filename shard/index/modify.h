#pragma once

#include <optional>

#include "shard/transaction/writer.h"

namespace ostraca::shard {

// The `index` option of collMod. It refers to the option's bytes.
class IndexModification {
 public:
  // Checks all that can be checked without the collection. `dry_run` is the command's dryRun.
  IndexModification(DocumentView option, bool dry_run);

  // Inside a step: changes `collection`, a copy of the entry's, for Writer::set_collection().
  // Returns fields for the reply, such as hidden_old. A dry run checks, and changes nothing.
  Document apply(Writer& writer, const CatalogEntry& entry, Collection& collection) const;

 private:
  Index& select(Collection& collection) const;
  void change_expiry(Index& index, Builder& reply) const;
  void change_visibility(const CatalogEntry& entry, Collection& collection, Index& index,
                         Builder& reply) const;
  void change_preparation(const CatalogEntry& entry, Index& index, Builder& reply) const;

  Value name_;
  Value key_pattern_;
  std::optional<std::int64_t> seconds_;
  std::optional<bool> hidden_;
  std::optional<bool> prepare_unique_;
  bool make_unique_ = false;
  bool dry_run_;
};

}  // namespace ostraca::shard
