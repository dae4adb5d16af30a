#pragma once

#include <atomic>
#include <memory>

#include "proto/document.h"
#include "proto/function_ref.h"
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
  // True only if check() would pass a document. `read` gives the parts of it that are asked for,
  // which are enough to judge it by, but not to explain a refusal.
  bool surely_accepts(FunctionRef<DocumentView(const query::NeededFields&)> read) const;

 private:
  std::unique_ptr<const query::Validator> parse(ClusterTime now) const;
  const query::Validator& kept() const;

  Document options_;
  bool reads_clock_;  // Then the validator is parsed for each use, as variables become constants.
  bool spares_invalid_documents_;
  mutable std::atomic<const query::Validator*> kept_ = nullptr;
};

}  // namespace ostraca::shard
