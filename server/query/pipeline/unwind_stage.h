#pragma once

#include <optional>

#include "server/query/field_path.h"
#include "server/query/pipeline/stage.h"

namespace ostraca::query {

struct UnwindOptions {
  FieldPath path;
  std::optional<FieldPath> index_path;
  bool keeps_empty = false;
};

class UnwindStage final : public Stage {
 public:
  UnwindStage(const StageSpec& spec, UnwindOptions options)
      : Stage(spec.name, spec.value), options_(std::move(options)) {}

  const UnwindOptions& options() const { return options_; }
  std::unique_ptr<Source> open(Opening opening) const override;
  void trace_needs(NeededFields& needed) const override { needed.add(options_.path.dotted()); }
  bool preserves(std::string_view path) const override {
    return !is_within(path, options_.path.front()) &&
           !(options_.index_path && is_within(path, options_.index_path->front()));
  }

 private:
  UnwindOptions options_;
};

}  // namespace ostraca::query
