#pragma once

#include <vector>

#include "server/commands/write_request.h"

namespace ostraca {

// The bulkWrite command, checked for shape, as the insert, update and delete commands that carry it
// out. It refers to the request's bytes.
class BulkRequest {
 public:
  // Neighbouring operations of one kind on one collection.
  struct Run {
    WriteKind kind;
    std::size_t collection;  // An index into nsInfo.
    std::size_t first;       // The index of its first operation.
    wire::Sequence batch;    // The operations as its command takes them.
  };

  explicit BulkRequest(const Arguments& args);

  std::span<const Run> runs() const { return runs_; }
  const Namespace& collection(const Run& run) const { return names_[run.collection]; }
  // Without the batch, and with the client's generic fields.
  Document command(const Run& run) const;

 private:
  void add_operation(std::size_t index, DocumentView operation);

  const Arguments& args_;
  std::vector<DocumentView> collections_;
  std::vector<Namespace> names_;
  std::vector<Run> runs_;
  std::vector<Document> statements_;
};

}  // namespace ostraca
