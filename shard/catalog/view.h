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
  Document options;                // As listCollections shows them: viewOn, pipeline and collation.
  std::vector<std::string> reads;  // viewOn, and the names in the pipeline's stages.

  Namespace source() const { return {name.database(), options["viewOn"].as_string()}; }
  DocumentView stages() const { return options["pipeline"].as_document(); }

  Document encode() const;
  static View decode(DocumentView stored);
};

}  // namespace ostraca::shard
