#pragma once

#include "server/query/pipeline/stage.h"

// The last stages of a find with returnKey or showRecordId. They read metadata.
namespace ostraca::query {

StagePtr make_return_key_stage();
StagePtr make_show_record_id_stage();

}  // namespace ostraca::query
