#pragma once

#include <optional>
#include <vector>

#include "server/commands/query.h"

// A read learns that its name is a view only on the shard that has the name. That shard says what
// the view stands for, and whoever has the client starts over with a pipeline on the collection.
namespace ostraca {

// A view, followed through any others down to a collection.
struct ResolvedView {
  // A shard answers a router's read of a view with no rows and this field. An error would abort a
  // transaction.
  static constexpr std::string_view kField = "resolvedView";

  Namespace collection;
  Document stages;               // An array.
  Document collation;            // Empty for the simple one.
  std::vector<Namespace> reads;  // The collection, and the names in the stages.

  // Ends the attempt to read the view, for find_view().
  [[noreturn]] void raise() const;
  static void raise_if_in(DocumentView reply);
};

// Adds a reader's stages to those of the view that it reads, if any. Under access control it throws
// Error(OptionNotSupportedOnView) for stages that could see what the view leaves out.
void push_after_view(Builder& stages, DocumentView more);

// The view that the attempt has raised, if any.
std::optional<ResolvedView> find_view(FunctionRef<void()> attempt);

// Sets query.source by `open`, which is called again with another query if this one reads a view.
void open_through_view(Context& context, Query& query, FunctionRef<void(Query&)> open);

// The aggregate command that does the work of a find, aggregate or count of the view. For
// distinct, it gives the matching documents.
Document command_for_view(const Context& context, const Query& query, const ResolvedView& view);

// Collections::open() for a pipeline whose namespace is the view.
std::unique_ptr<query::Source> open_nested_view(const query::Pipeline& pipeline,
                                                const ResolvedView& view);

}  // namespace ostraca
