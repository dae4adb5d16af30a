#pragma once

#include <span>
#include <string>

#include "deploy/advise/sample.h"

// Parts of pipelines that work whatever a field's name holds, and are the usual short ones where
// the name allows.
namespace ostraca::deploy::advise {

OwnedValue field_expression(std::span<const std::string> path);
// A stage that sets the field. "$$REMOVE" takes it out.
Document set_stage(const Path& path, Value expression);

// A name like `wanted` that any query can refer to.
std::string plain_name(std::string_view wanted);
// The same, and one that no top-level field of the sample has.
std::string free_name(std::string_view wanted, const Sample& sample);

void push_stages(Builder& pipeline, std::span<const Element> stages);

}  // namespace ostraca::deploy::advise
