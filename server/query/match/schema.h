#pragma once

#include <vector>

#include "server/query/environment.h"

namespace ostraca::query {

class NeededFields;
struct SchemaRule;

// A $jsonSchema, or a schema inside one: draft 4 of JSON Schema, with bsonType and without
// references. It ignores collation. Immutable, and usable from several threads. It refers to the
// bytes it was parsed from.
class Schema {
 public:
  // `possible` is the one type that a subject can have, if that is known.
  Schema(Value spec, CooperateHook cooperate, Type possible = Type::kMissing);
  Schema(Schema&&) noexcept;
  Schema& operator=(Schema&&) noexcept;
  ~Schema();

  bool matches(Value value) const;
  // Whether its type keyword lets in any value of this type.
  bool admits(Type type) const;

  // For a schema of whole documents.
  void add_needed_fields(NeededFields& needed) const;

  // For a validator's errInfo: adds the title and the description.
  void add_annotations(Builder& out) const;
  // Adds an array that says how the value breaks each keyword that it does.
  void add_failures(std::string_view name, Value value, Builder& out) const;

 private:
  DocumentView spec_;
  CooperateHook cooperate_;
  std::vector<SchemaRule> rules_;
};

}  // namespace ostraca::query
