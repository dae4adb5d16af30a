#include "shard/catalog/validation.h"

#include "proto/error.h"
#include "proto/fields.h"
#include "proto/json.h"
#include "server/commands/query.h"
#include "server/log.h"
#include "server/query/match/validator.h"
#include "server/query/needed_fields.h"

namespace ostraca::shard {
namespace {

// It may err towards true, which costs only time.
bool reads_clock(DocumentView validator) {
  const std::string_view bytes = validator.bytes();
  return bytes.find("$$NOW") != bytes.npos || bytes.find("$$CLUSTER_TIME") != bytes.npos;
}

DocumentView validator_in(DocumentView options) {
  return Fields(options, "options").document_or_empty("validator");
}

}  // namespace

std::shared_ptr<const Validation> Validation::of(DocumentView options) {
  if (validator_in(options).empty() || options["validationLevel"].identical("off")) return nullptr;
  return std::make_shared<const Validation>(options);
}

Validation::Validation(DocumentView options)
    : options_(options),
      reads_clock_(reads_clock(validator_in(options))),
      spares_invalid_documents_(options["validationLevel"].identical("moderate")) {}

Validation::~Validation() { delete kept_.load(); }

void Validation::check(const Namespace& name, DocumentView before, DocumentView after,
                       ClusterTime now) const {
  const std::unique_ptr<const query::Validator> fresh = reads_clock_ ? parse(now) : nullptr;
  const query::Validator& validator = fresh ? *fresh : kept();
  if (validator.accepts(after)) return;
  if (spares_invalid_documents_ && !before.empty() && !validator.accepts(before)) return;

  const Document explanation = validator.explain(after);
  const std::string_view action =
      Fields(options_, "options").string_or("validationAction", "error");
  if (action != "error") {
    log::warning("A document fails the validator of {}: {}", name.full(), describe(explanation));
  }
  if (action == "warn") return;
  throw Error(ErrorCode::kDocumentValidationFailure, "Document failed validation",
              Document{{"errInfo", explanation}});
}

bool Validation::surely_accepts(FunctionRef<DocumentView(const query::NeededFields&)> read) const {
  if (reads_clock_) return false;
  query::NeededFields needed;
  kept().add_needed_fields(needed);
  return kept().accepts(read(needed));
}

std::unique_ptr<const query::Validator> Validation::parse(ClusterTime now) const {
  query::Environment environment;
  prepare_environment(environment, now, {},
                      Fields(options_, "options").document_or_empty("collation"));
  return std::make_unique<const query::Validator>(validator_in(options_), environment);
}

// Parsing may suspend, so it holds no lock; of two that race, the first to finish is kept.
const query::Validator& Validation::kept() const {
  const query::Validator* existing = kept_.load();
  if (existing != nullptr) return *existing;
  std::unique_ptr<const query::Validator> parsed = parse({});
  return kept_.compare_exchange_strong(existing, parsed.get()) ? *parsed.release() : *existing;
}

}  // namespace ostraca::shard
