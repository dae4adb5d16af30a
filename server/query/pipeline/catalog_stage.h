#pragma once

#include "proto/document.h"
#include "proto/namespace.h"

namespace ostraca::query {

struct StageSpec;

inline constexpr std::string_view kCatalogStage = "$listClusterCatalog";
// A NodeSourceRequest that no stage has: the listCollections entry of the request's namespace, if
// there is one. Its spec is the read concern.
inline constexpr std::string_view kDescribeSource = "$describeCollection";

// The options of $listClusterCatalog, which on admin lists every database.
struct CatalogSpec {
  bool shards = false;
  bool tracked = false;
  bool balancing = false;

  static CatalogSpec parse(DocumentView spec);

  // A row, from an entry of listCollections. `sharded` is its document in config.collections, or
  // empty.
  Document row(std::string_view database, DocumentView listed, DocumentView sharded,
               const Array& owners) const;
};

void parse_list_cluster_catalog(const StageSpec& spec);

}  // namespace ostraca::query
