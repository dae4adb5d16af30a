#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "proto/namespace.h"
#include "server/query/expression/expression.h"
#include "server/query/field_path.h"

namespace ostraca::query {

enum class WhenMatched : std::uint8_t { kMerge, kReplace, kKeepExisting, kFail, kPipeline };
enum class WhenNotMatched : std::uint8_t { kInsert, kDiscard, kFail };

// A final $out or $merge. As a stage it only passes its rows on: whoever has the client writes
// them (server/commands/output.h), so a shard that runs a part for a router writes nothing.
struct Output {
  struct Variable {
    std::string_view name;
    Expression value;
  };

  Namespace target;
  bool replaces_target = false;  // $out.
  Document time_series;          // Its `timeseries` as a collection stores it; empty for none.

  // For $merge.
  std::vector<FieldPath> on;  // Empty for the fields that identify a document of the target.
  WhenMatched when_matched = WhenMatched::kMerge;
  WhenNotMatched when_not_matched = WhenNotMatched::kInsert;
  DocumentView pipeline;            // An array, for kPipeline.
  std::vector<Variable> variables;  // For that, besides $$new.
};

}  // namespace ostraca::query
