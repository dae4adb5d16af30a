#pragma once

#include <string>
#include <string_view>

#include "proto/document.h"

namespace ostraca {

// An order of strings other than by their bytes. A null Collator* means the simple one.
class Collator {
 public:
  virtual ~Collator() = default;
  virtual int compare(std::string_view left, std::string_view right) const = 0;
  // Bytes that sort as compare() does.
  virtual std::string sort_key(std::string_view text) const = 0;
};

// A type's place in MongoDB's order. Numbers share one rank, as do strings and symbols, and
// missing and undefined.
int type_rank(Type type);

// Negative, zero or positive. Numbers compare exactly across their types; NaN is the least.
int compare(Value left, Value right, const Collator* collator = nullptr);

inline bool equal(Value left, Value right, const Collator* collator = nullptr) {
  return compare(left, right, collator) == 0;
}

}  // namespace ostraca
