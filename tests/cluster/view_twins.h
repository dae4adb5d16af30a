#pragma once

#include <string>
#include <vector>

#include "tests/cluster/fixtures.h"

namespace ostraca::test {

// A materialized view on kCollection, and a plain one with the same pipeline.
class ViewTwins {
 public:
  // Creates both. The client must outlive it.
  ViewTwins(Client& client, std::string database, std::string name, Array pipeline,
            bool ignores_case = false);

  const std::string& name() const { return name_; }  // The materialized one's.
  Document create_command() const;

  // Both give the same groups or the same error, which it returns. Sums are the same to the bit. Of
  // values that compare equal, any may stand for the others in an _id, and also in an extreme
  // unless the documents have `one_order`.
  ErrorCode check_equal(DocumentView filter = {}, DocumentView options = {},
                        bool one_order = false) const;
  std::string explain(DocumentView filter = {}) const;  // As JSON, with execution statistics.
  bool reads_kept_groups() const;                       // On every shard.

 private:
  std::string plain_name() const { return name_ + "_plain"; }
  Document definition(const std::string& name) const;
  std::string comparable(Value value) const;
  ErrorCode read(const std::string& name, DocumentView filter, DocumentView options,
                 std::vector<Document>& rows) const;

  Client* client_;
  std::string database_;
  std::string name_;
  Array pipeline_;
  Document collation_;
};

}  // namespace ostraca::test
