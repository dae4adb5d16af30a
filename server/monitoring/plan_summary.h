#pragma once

#include "proto/function_ref.h"
#include "server/commands/context.h"
#include "server/query/source.h"

namespace ostraca {

// Adds what a plan has examined to the command's effort. If the command may be reported, it also
// adds the plan's summary, such as "IXSCAN { a: 1 }", and whether it sorts: `explain` is then
// called for the fields of the plan tree's root.
void note_plan(Context& context, query::Examined examined, FunctionRef<void(Builder&)> explain);

// The same for what a query has done since `before`. Returns its totals.
query::Examined note_reading(Context& context, const query::Source& source,
                             query::Examined before = {});

}  // namespace ostraca
