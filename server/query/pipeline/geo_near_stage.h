#pragma once

#include "server/query/pipeline/stage.h"

namespace ostraca::query {

void parse_geo_near(const StageSpec& spec);

}  // namespace ostraca::query
