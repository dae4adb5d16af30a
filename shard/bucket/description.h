#pragma once

#include "server/query/needed_fields.h"
#include "shard/bucket/series.h"

// Buckets as documents, for the work that takes all their rows at once.
namespace ostraca::shard {

// A bucket as a search saw it. It refers to the document that it was decoded from.
struct SeenBucket {
  static SeenBucket decode(DocumentView encoded);
  void encode(Builder& out) const;

  std::string_view key;
  std::uint64_t edition = 0;  // Of its series.
  Value meta;
  std::string_view bytes;
};

// How a change event that stands for a bucket's rows says to read them.
struct BucketDescription {
  // For an update or a delete.
  static Document of_change(const Collection& collection, const SeenBucket& seen);
  static BucketDescription decode(DocumentView encoded);
  Document encode() const;

  // What `excerpt` has: whole rows, or else all that a document key may be made of.
  query::NeededFields logged_fields(bool is_whole) const;

  SpecialFields fields;
  Value meta;
  std::string_view excerpt;  // Empty for an insert, whose write set puts the bucket.
};

}  // namespace ostraca::shard
