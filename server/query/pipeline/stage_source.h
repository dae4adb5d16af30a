#pragma once

#include "server/query/pipeline/stage.h"

// The two shapes of a running stage. Both keep the rule of Stage::open().
namespace ostraca::query {

// Makes any number of rows from each row of its input.
class StreamingSource : public Source {
 protected:
  StreamingSource(std::string_view name, Opening& opening)
      : Source(name, std::move(opening.input)), environment_(opening.environment) {}

  // Adds output for the first of the rows, or for several, until `out` is full. Returns how many
  // it has finished with; it is given the others again. Output may refer to the rows.
  virtual std::size_t process(std::span<const Row> rows, Batch& out) = 0;
  const Environment& environment() const { return environment_; }

 private:
  bool fill(Batch& batch) final {
    environment_.cooperate();
    if (position_ == input_.rows.size()) {
      position_ = 0;
      input_.wanted = batch.wanted;
      input_has_more_ = input().next(input_);
    }
    while (position_ < input_.rows.size() && !batch.full()) {
      position_ += process(std::span(input_.rows).subspan(position_), batch);
    }
    return input_has_more_ || position_ < input_.rows.size();
  }

  const Environment& environment_;
  Batch input_;
  std::size_t position_ = 0;
  bool input_has_more_ = true;
};

// Gives nothing until it has seen all its input.
class BlockingSource : public Source {
 protected:
  BlockingSource(std::string_view name, Opening& opening)
      : Source(name, std::move(opening.input)), environment_(opening.environment) {}

  virtual void absorb(std::span<const Row> rows) = 0;  // Copies what it keeps.
  virtual void finish() {}
  virtual bool emit(Batch& batch) = 0;  // As Source::fill().
  const Environment& environment() const { return environment_; }

 private:
  bool fill(Batch& batch) final {
    environment_.cooperate();
    if (absorbing_) {
      absorbing_ = input().next(input_);
      absorb(input_.rows);
      if (absorbing_) return true;
      input_ = {};
      finish();
    }
    return emit(batch);
  }

  const Environment& environment_;
  Batch input_;
  bool absorbing_ = true;
};

// Ends the builder's document, copies it into the batch, and readies the builder for the next.
inline void emit_row(Builder& built, Batch& batch, std::string_view sort_key = {}) {
  batch.rows.push_back({batch.arena.copy_document(built.finish_view()), sort_key});
  built.reset();
}

}  // namespace ostraca::query
