#include "server/query/source.h"

#include <algorithm>

namespace ostraca::query {
namespace {

class DocumentsSource final : public Source {
 public:
  explicit DocumentsSource(std::vector<Document> documents)
      : Source("QUEUED_DATA"), documents_(std::move(documents)) {}

 private:
  bool fill(Batch& batch) override {
    while (position_ < documents_.size() && !batch.full()) {
      batch.rows.push_back({documents_[position_++]});
    }
    return position_ < documents_.size();
  }

  std::vector<Document> documents_;
  std::size_t position_ = 0;
};

class ManyInputs : public Source {
 public:
  Examined examined() const override {
    Examined total;
    for (const auto& source : inputs_) {
      const Examined part = source->examined();
      total.keys += part.keys;
      total.documents += part.documents;
    }
    return total;
  }

 protected:
  ManyInputs(std::string_view name, std::vector<std::unique_ptr<Source>> inputs)
      : Source(name), inputs_(std::move(inputs)) {}

  const std::vector<std::unique_ptr<Source>>& inputs() const { return inputs_; }

 private:
  void describe(Builder& out, Verbosity verbosity) const override {
    out.open_array("inputStages");
    for (const auto& source : inputs_) {
      source->explain(out.push_document(), verbosity);
      out.close();
    }
    out.close();
  }

  std::vector<std::unique_ptr<Source>> inputs_;
};

class Concatenation final : public ManyInputs {
 public:
  explicit Concatenation(std::vector<std::unique_ptr<Source>> inputs)
      : ManyInputs("UNION", std::move(inputs)) {}

 private:
  bool fill(Batch& batch) override {
    if (current_ < inputs().size() && !inputs()[current_]->next(batch)) ++current_;
    return current_ < inputs().size();
  }

  std::size_t current_ = 0;
};

class SortedMerge final : public ManyInputs {
 public:
  explicit SortedMerge(std::vector<std::unique_ptr<Source>> sources)
      : ManyInputs("SORT_MERGE", std::move(sources)) {
    readers_.reserve(inputs().size());
    for (const auto& source : inputs()) {
      drained_.push_back(readers_.size());
      readers_.emplace_back(*source);
    }
  }

 private:
  struct Head {
    std::string_view key;
    std::size_t reader;
  };

  static bool later(const Head& left, const Head& right) {
    const int order = left.key.compare(right.key);
    return order != 0 ? order > 0 : left.reader > right.reader;
  }

  void enter(std::size_t reader, std::size_t wanted) {
    const Row* row = readers_[reader].peek(wanted);
    if (row == nullptr) return;
    heads_.push_back({row->sort_key, reader});
    std::push_heap(heads_.begin(), heads_.end(), later);
  }

  bool fill(Batch& batch) override {
    for (const std::size_t reader : drained_) enter(reader, batch.wanted);
    drained_.clear();
    // Rows are not copied, so the batch ends where a reader would have to replace its own.
    while (!heads_.empty() && !batch.full() && drained_.empty()) {
      std::pop_heap(heads_.begin(), heads_.end(), later);
      const std::size_t index = heads_.back().reader;
      heads_.pop_back();
      RowReader& reader = readers_[index];
      batch.rows.push_back(*reader.peek());
      reader.pop();
      if (reader.buffered()) {
        enter(index, batch.wanted);
      } else if (!reader.exhausted()) {
        drained_.push_back(index);
      }
    }
    return !heads_.empty() || !drained_.empty();
  }

  std::vector<RowReader> readers_;
  std::vector<Head> heads_;  // A heap with the least key on top.
  std::vector<std::size_t> drained_;
};

}  // namespace

void Source::explain(Builder& out, Verbosity verbosity) const {
  out.add("stage", name_);
  if (verbosity != Verbosity::kQueryPlanner) out.add("nReturned", Value::narrowest(returned_));
  describe(out, verbosity);
  if (input_ == nullptr) return;
  input_->explain(out.open_document("inputStage"), verbosity);
  out.close();
}

Examined Source::examined() const { return input_ == nullptr ? Examined{} : input_->examined(); }

void RowReader::refill(std::size_t wanted) {
  batch_.wanted = wanted;
  while (more_ && !buffered()) {
    position_ = 0;
    more_ = source_->next(batch_);
  }
}

void for_each_row(Source& source, FunctionRef<void(const Row&)> visit) {
  Batch batch;
  for (bool more = true; more;) {
    more = source.next(batch);
    for (const Row& row : batch.rows) visit(row);
  }
}

std::unique_ptr<Source> make_documents_source(std::vector<Document> documents) {
  return std::make_unique<DocumentsSource>(std::move(documents));
}

std::unique_ptr<Source> concatenate(std::vector<std::unique_ptr<Source>> inputs) {
  if (inputs.size() == 1) return std::move(inputs.front());
  return std::make_unique<Concatenation>(std::move(inputs));
}

std::unique_ptr<Source> merge_sorted(std::vector<std::unique_ptr<Source>> inputs) {
  if (inputs.size() == 1) return std::move(inputs.front());
  return std::make_unique<SortedMerge>(std::move(inputs));
}

}  // namespace ostraca::query
