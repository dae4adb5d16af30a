#pragma once

#include <atomic>
#include <memory>

#include "proto/document.h"
#include "proto/namespace.h"

namespace ostraca::query {
class NeededFields;
class Validator;
}  // namespace ostraca::query

namespace ostraca::shard {

// What one version of a collection's options asks of documents. Thread-safe. The validator is
// parsed by the first write that needs it, so a member that only applies the log never does.
class Validation {
 public:
  // Null if the options ask nothing.
  static std::shared_ptr<const Validation> of(DocumentView options);

  explicit Validation(DocumentView options);
  ~Validation();

  // Throws Error(DocumentValidationFailure), or logs, as validationAction says. `before` is empty
  // for a new document. `now` is for $$NOW and $$CLUSTER_TIME.
  void check(const Namespace& name, DocumentView before, DocumentView after, ClusterTime now) const;
  // What check() reads of `after`, and if it spares invalid documents, of `before`.
  query::NeededFields needed_fields() const;
  bool spares_invalid_documents() const { return spares_invalid_documents_; }

 private:
  std::unique_ptr<const query::Validator> parse(ClusterTime now) const;
  const query::Validator& kept() const;

  Document options_;
  bool reads_clock_;  // Then the validator is parsed for each use, as variables become constants.
  bool spares_invalid_documents_;
  mutable std::atomic<const query::Validator*> kept_ = nullptr;
};

}  // namespace ostraca::shard
