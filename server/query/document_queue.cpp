#include "server/query/document_queue.h"

namespace ostraca::query {
namespace {

std::size_t cost(DocumentView document) { return sizeof(Document) + document.byte_size(); }

}  // namespace

void DocumentQueue::push(DocumentView document) {
  const bool fits = memory_.used_bytes() + cost(document) <= environment_.memory_budget_bytes / 2;
  // A queue that is emptied after every push is not worth a file each time.
  if (has_spilled() || (!fits && !oldest_.empty() && environment_.allows_disk)) {
    newest_.add({document});
    ++spilled_count_;
    return;
  }
  memory_.charge(cost(document));
  oldest_.emplace_back(document);
}

DocumentView DocumentQueue::front() {
  if (!oldest_.empty()) return oldest_.front();
  if (!file_rows_ || file_rows_->peek() == nullptr) {
    file_rows_.reset();
    file_ = newest_.merge();
    file_rows_.emplace(*file_);
  }
  return file_rows_->peek()->document;
}

void DocumentQueue::pop() {
  const DocumentView first = front();
  if (oldest_.empty()) {
    file_rows_->pop();
    --spilled_count_;
    return;
  }
  memory_.release(cost(first));
  oldest_.pop_front();
}

}  // namespace ostraca::query
