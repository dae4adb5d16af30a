#pragma once

#include <atomic>
#include <vector>

#include "proto/fields.h"
#include "server/query/memory_account.h"
#include "server/query/pipeline/pipeline.h"

namespace ostraca::fuzz {

// A query may ask for any amount of work, but must then let itself be interrupted, as by maxTimeMS.
// The time counts from the making of the last Setting.
void interrupt_if_late();

bool mentions(std::string_view bytes, std::initializer_list<std::string_view> words);

// What every input of query_seeds.h gives besides its query.
struct Setting {
  explicit Setting(DocumentView input);

  bool is_random() const;
  // For an input that is an aggregate, a find, a count or a distinct.
  query::Pipeline parse_query() const;

  Fields fields;
  std::vector<DocumentView> documents;
  std::atomic<std::size_t> used_bytes = 0;
  query::MemoryAccount memory;
  query::Environment environment;
};

}  // namespace ostraca::fuzz
