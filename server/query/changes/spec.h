#pragma once

#include <optional>
#include <string>

#include "proto/namespace.h"
#include "server/query/changes/resume_token.h"

namespace ostraca::query {

// What a $changeStream stage asks for.
struct ChangeStreamSpec {
  enum class Image : std::uint8_t { kOff, kLookup, kWhenAvailable, kRequired };

  // `ns` is the aggregate command's. Throws Error.
  static ChangeStreamSpec parse(DocumentView options, const Namespace& ns);
  // The same options, but for a stream that starts after `start`.
  static Document restart(DocumentView options, const ResumeToken& start);

  // Whether the stream has the events of this "database.collection", or of this database itself.
  bool watches(std::string_view name) const;

  std::string database;              // Empty for the whole cluster.
  std::string collection;            // Empty for a whole database.
  std::optional<ResumeToken> start;  // The stream has the events above it; by default, new ones.
  Image post_image = Image::kOff;
  Image pre_image = Image::kOff;
  bool expanded = false;
  bool matches_uuid = true;  // updateLookup finds nothing in a later collection of the same name.
};

}  // namespace ostraca::query
