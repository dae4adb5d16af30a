#pragma once

#include <string>
#include <vector>

#include "proto/document.h"
#include "proto/namespace.h"

namespace ostraca::shard {

// Each database lists its views in a collection of this name, which clients may only read or drop.
inline constexpr std::string_view kViewsCollection = "system.views";

// A name that stands for a pipeline on another name of its database.
struct View {
  Namespace name;
  Document options;                // As listCollections shows them: viewOn, pipeline and so on.
  std::vector<std::string> reads;  // viewOn, and the names in the pipeline's stages.

  Namespace source() const { return {name.database(), options["viewOn"].as_string()}; }
  DocumentView stages() const { return options["pipeline"].as_document(); }
  bool is_materialized() const { return options.has("materialized"); }
  Document rollup_spec() const;  // Of one that is.

  Document encode() const;
  static View decode(DocumentView stored);
};

}  // namespace ostraca::shard
