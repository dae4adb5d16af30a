#pragma once

#include <string_view>

#include "proto/fields.h"
#include "proto/namespace.h"

// Views are on their database's primary shard, but a materialized one has its groups on every shard
// of its source.
namespace ostraca::cluster {

// In a shard's reply to a router: the collections whose materialized views the command has changed.
inline constexpr std::string_view kViewSourcesField = "viewSources";

// To the config primary: has a collection's shards keep what the views on it ask for, and answers
// once they have built that. It may be repeated.
struct RefreshViews {
  static constexpr std::string_view kName = "_refreshViews";

  Namespace source;

  Document encode() const { return {{kName, source.full()}, {"$db", "admin"}}; }
  static RefreshViews decode(DocumentView command) {
    return {Namespace::parse(Fields(command, kName).string(kName))};
  }
};

}  // namespace ostraca::cluster
