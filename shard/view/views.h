#pragma once

#include <span>

#include "server/commands/view_reading.h"
#include "shard/transaction/writer.h"

// A view is a row of the catalog on its database's primary shard. The same step that changes the
// row changes its copy in system.views.
namespace ostraca::shard {

// These are for use inside a step. The options are in their stored form; the pipeline is checked
// here, as are cycles, depth and collations.
void define_view(Writer& writer, const Namespace& name, DocumentView options);
void drop_view(Writer& writer, const Namespace& name);
void drop_all_views(Writer& writer, std::string_view database);

// Makes a collection's rollups these, if there is such a collection. The above do that for a
// source.
void keep_rollups(Writer& writer, const Namespace& source, std::span<const Document> specs);

// `read.entry` is a view.
ResolvedView resolve_view(const Engine& engine, const ReadView& read);

}  // namespace ostraca::shard
