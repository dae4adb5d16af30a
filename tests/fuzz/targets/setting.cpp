#include "tests/fuzz/targets/setting.h"

#include <algorithm>
#include <ctime>

#include "proto/error.h"
#include "server/query/collation.h"

namespace ostraca::fuzz {
namespace {

constexpr std::clock_t kWorkTicks = CLOCKS_PER_SEC / 50;
constexpr std::size_t kMemoryBytes = std::size_t{64} << 20;

std::clock_t deadline;

}  // namespace

void interrupt_if_late() {
  if (std::clock() > deadline) fail(ErrorCode::kMaxTimeMSExpired, "out of time");
}

bool mentions(std::string_view bytes, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(
      words, [bytes](std::string_view word) { return bytes.find(word) != bytes.npos; });
}

Setting::Setting(DocumentView input)
    : fields(input, "input"),
      documents(fields.documents("documents")),
      memory(used_bytes, {kMemoryBytes, kMemoryBytes}) {
  deadline = std::clock() + kWorkTicks;
  environment.ns = Namespace("db", fields.has("collectionless") ? query::kNoCollection : "c");
  environment.collator = query::parse_collation(fields.document_or_empty("collation"));
  environment.cluster_time = ClusterTime{1, 1};
  environment.memory = &memory;
  environment.cooperate_hook = interrupt_if_late;
  environment.define_variables(fields.document_or_empty("let"));
}

bool Setting::is_random() const {
  return mentions(fields.all().bytes(), {"$rand", "$sample", "$create", "$currentDate"});
}

query::Pipeline Setting::parse_query() const {
  using query::Pipeline;
  if (fields.has("pipeline")) {
    return Pipeline::parse(fields.array("pipeline"), environment, fields["hint"]);
  }
  const query::FindRequest request{.filter = fields.document_or_empty("filter"),
                                   .sort = fields.document_or_empty("sort"),
                                   .projection = fields.document_or_empty("projection"),
                                   .skip = fields.optional_count("skip").value_or(0),
                                   .limit = fields.optional_count("limit").value_or(0),
                                   .hint = fields["hint"],
                                   .min = fields.document_or_empty("min"),
                                   .max = fields.document_or_empty("max"),
                                   .return_key = fields.flag("returnKey"),
                                   .show_record_id = fields.flag("showRecordId")};
  if (fields.has("key")) return Pipeline::for_distinct(fields.string("key"), request, environment);
  return Pipeline::for_find(request, environment);
}

}  // namespace ostraca::fuzz
