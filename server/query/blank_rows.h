#pragma once

#include <algorithm>
#include <utility>

#include "server/query/source.h"

namespace ostraca::query {

// A known number of empty documents, for stages that read no field.
class BlankRows final : public Source {
 public:
  BlankRows(std::string_view name, std::int64_t count)
      : Source(name), count_(count), remaining_(count) {}

  // Counts the rows still to come, which then do not.
  std::int64_t skip_rest() { return std::exchange(remaining_, 0); }

 private:
  bool fill(Batch& batch) override {
    const std::int64_t count = std::min(remaining_, static_cast<std::int64_t>(batch.wanted));
    batch.rows.resize(static_cast<std::size_t>(count));
    remaining_ -= count;
    return remaining_ > 0;
  }

  void describe(Builder& out, Verbosity verbosity) const override {
    if (verbosity != Verbosity::kQueryPlanner) out.add("nCounted", Value::narrowest(count_));
  }

  std::int64_t count_;
  std::int64_t remaining_;
};

}  // namespace ostraca::query
