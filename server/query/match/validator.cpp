#include "server/query/match/validator.h"

#include "server/query/environment.h"
#include "server/query/match/parser.h"

namespace ostraca::query {

void check_validator(DocumentView validator) {
  parse_predicate(validator, Environment(), FilterPlace::kValidator);
}

}  // namespace ostraca::query
