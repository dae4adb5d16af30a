#pragma once

#include <string>
#include <vector>

#include "server/commands/primary_link.h"
#include "server/query/pipeline/output.h"

namespace ostraca {

// How a $merge turns each row into an entry of an insert or an update command.
class MergePlan {
 public:
  // Throws unless the `on` fields are known to identify one document of the target. A time series
  // has no unique index, so there they may be any fields, and stand for the first match.
  MergePlan(const query::Output& output, const Collator* collator, const PrimaryLink& link,
            bool is_router);

  // A unique index then refuses a match.
  bool inserts_only() const {
    return output_.when_matched == query::WhenMatched::kFail && series_fields_.empty();
  }
  void push_entry(DocumentView row, Builder& batch) const;
  // Throws if the reply to a batch of `count` entries shows what the modes forbid.
  void check_reply(DocumentView reply, std::int64_t count) const;

 private:
  void require_unique_index(const PrimaryLink& link, bool is_router);
  bool suits(DocumentView index) const;
  Document filter_for(DocumentView row) const;
  void add_pipeline(DocumentView row, Builder& statement) const;

  const query::Output& output_;
  const Collator* collator_;
  std::vector<query::FieldPath> on_;
  std::vector<std::string> series_fields_;  // The time and meta fields, if the target has them.
  bool allows_null_ = true;                 // Not if only a sparse index makes the fields unique.
};

}  // namespace ostraca
