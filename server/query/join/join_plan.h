#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "server/query/expression/expression.h"
#include "server/query/field_path.h"

namespace ostraca::query {

// A $lookup as written, but for where its result goes.
struct JoinSpec {
  struct Equality {
    FieldPath local;
    FieldPath foreign;
  };
  struct Let {
    std::string_view name;
    Value written;
    Expression value;
  };

  Environment nested;
  std::optional<Equality> equality;
  std::vector<Let> let;
  DocumentView stages;
};

// Which of a join's work is done once for many rows. A row's candidates are the documents that
// pass the shared stages and have its key, and its own stages turn those into its result.
struct JoinPlan {
  std::optional<FieldPath> key_field;  // Without one, all documents are candidates.
  // Gives a row's key if an $expr compares it with the field. Otherwise the spec's equality does.
  std::optional<Expression> key;
  Document key_written;
  Document shared_stages;
  Document own_stages;
  bool own_stages_vary = false;  // They read the row's variables.
  bool has_limit = false;        // A query for one row might read few of its candidates.
};

// Empty if each row needs a query of its own. The spec's stages must be valid.
std::optional<JoinPlan> plan_join(const JoinSpec& spec, const Environment& outer);

// Whether a stage must be the first of its pipeline, so that a join's equality comes after it.
bool starts_pipeline(Value stage);

}  // namespace ostraca::query
