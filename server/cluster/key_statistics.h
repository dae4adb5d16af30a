#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "proto/document.h"

namespace ostraca::cluster {

// The cardinality, frequencies and monotonicity of a sample of shard keys. No I/O.
class KeyStatistics {
 public:
  // Where a document stands in the order of insertion, which only its own shard knows.
  struct Place {
    std::uint32_t shard = 0;
    std::int64_t record = 0;

    auto operator<=>(const Place&) const = default;
  };
  struct Frequency {
    DocumentView value;
    std::int64_t count = 0;
  };

  // `key` sorts as `value` does. A document of a clustered collection has no place.
  void add(std::string key, DocumentView value, std::optional<Place> place);

  std::int64_t size() const { return size_; }
  std::int64_t distinct() const { return std::ssize(values_); }
  std::size_t used_bytes() const { return used_bytes_; }
  // Of equally common values, the least comes first. They refer to this object.
  std::vector<Frequency> most_common(std::size_t count) const;
  // From -1 to 1: the rank correlation of keys and places within each shard, averaged over the
  // documents. Equal keys rank by their places. Empty if no document has a place.
  std::optional<double> correlation() const;

 private:
  struct Tally {
    Document value;
    std::int64_t count = 0;
    std::vector<Place> places;
  };

  std::map<std::string, Tally> values_;
  std::int64_t size_ = 0;
  std::size_t used_bytes_ = 0;
};

}  // namespace ostraca::cluster
