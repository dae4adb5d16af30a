#pragma once

#include "proto/fields.h"
#include "proto/namespace.h"

// A collection's or a view's options are stored as listCollections shows them: checked, in one
// order, and without those that ask for nothing. So two that mean the same have the same bytes.
namespace ostraca::shard {

inline constexpr std::int64_t kMaxCappedBytes = std::int64_t{1} << 50;

// What a create command asks for. It is a view if they have viewOn.
Document options_for_create(const Namespace& name, const Fields& command);
// What a collMod command makes of them, apart from its `index`.
Document modify_options(const Namespace& name, DocumentView options, const Fields& command);
// The fields of a collMod that name a change.
Document changes_in(const Fields& command);
// Those of a capped copy.
Document capped_options(DocumentView options, std::int64_t bytes);

}  // namespace ostraca::shard
