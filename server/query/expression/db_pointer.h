#pragma once

#include <string_view>

#include "proto/value.h"

namespace ostraca::query {

// The parts of a value of Type::kDbPointer.
struct DbPointer {
  explicit DbPointer(Value value) {
    const char* at = value.bytes().data();
    collection = Value::read(Type::kString, at).as_string();
    id = load<ObjectId>(at);
  }

  std::string_view collection;
  ObjectId id;
};

}  // namespace ostraca::query
