#pragma once

#include <optional>

#include "proto/error_code.h"
#include "proto/fields.h"
#include "proto/namespace.h"

namespace ostraca {

inline constexpr ErrorCode kCollectionUuidMismatch{361};

// A renameCollection command.
struct RenameRequest {
  Namespace from;
  Namespace to;
  bool drop_target = false;
  // If given, the collections must have these.
  std::optional<Uuid> source_uuid;
  std::optional<Uuid> target_uuid;

  static RenameRequest parse(DocumentView command);
  Document encode() const;  // Without $db.
};

// A command's collectionUUID.
std::optional<Uuid> expected_uuid(const Fields& command);
// `holder` is the name of the collection that has that UUID, or null.
[[noreturn]] void fail_uuid_mismatch(const Namespace& name, const Uuid& expected, Value holder);
// Throws Error(CollectionUUIDMismatch). `actual` is empty if there is no collection.
void require_uuid(const Namespace& name, std::optional<Uuid> expected, std::optional<Uuid> actual);

}  // namespace ostraca
