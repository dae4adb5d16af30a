#pragma once

#include "deploy/advise/facts.h"

namespace ostraca::deploy::advise {

// The comment on the advisor's own commands, which are no part of a workload.
inline constexpr std::string_view kOwnComment = "ostraca advise";

// Adds an entry of system.profile, Ostraca's or MongoDB's, to the requests of its collection.
// Returns false for one that is no request, or has failed.
bool add_profile_entry(Database& database, DocumentView entry);

// The document or array, or an empty one for any other value.
DocumentView fields_of(Value value);
double number(Value value);  // Zero for any other value.
// The stages of a pipeline, each as its name and its operand.
std::vector<Element> stages_of(DocumentView pipeline);

}  // namespace ostraca::deploy::advise
