#include "shard/catalog/view.h"

#include "proto/fields.h"
#include "server/query/pipeline/materializable.h"

namespace ostraca::shard {

Document View::rollup_spec() const {
  return {{"pipeline", query::stages_through_group(stages())}, {"collation", options["collation"]}};
}

Document View::encode() const {
  Builder out;
  out.add("ns", name.full()).add("options", options).open_array("reads");
  for (const std::string& read : reads) out.push(read);
  return out.close().finish();
}

View View::decode(DocumentView stored) {
  const Fields fields(stored, "view");
  const std::vector<std::string_view> reads = fields.strings("reads");
  return {Namespace::parse(fields.string("ns")),
          Document(fields.document("options")),
          {reads.begin(), reads.end()}};
}

}  // namespace ostraca::shard
