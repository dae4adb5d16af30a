#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "server/query/key_table.h"

namespace ostraca::query {

// The fields of a document in the making. A name keeps its first place and takes its last value.
// Names are copied; a Stored of Value refers to the caller's bytes, and one of OwnedValue does not.
template <class Stored>
class FieldMap {
 public:
  // Returns the value that it replaces, or a missing one.
  Stored set(std::string_view name, Value value) {
    const auto [number, is_new] = names_.insert(name);
    if (is_new) values_.emplace_back();
    return std::exchange(values_[number], Stored(value));
  }

  void write(Builder& out) const {
    for (std::size_t number = 0; number < values_.size(); ++number) {
      out.add(names_.key(number), values_[number]);
    }
  }

 private:
  KeyTable names_;
  std::vector<Stored> values_;
};

}  // namespace ostraca::query
