#pragma once

#include <random>
#include <string>
#include <vector>

#include "tests/cluster/fixtures.h"

namespace ostraca::test {

// A time-series collection, kCollection, and a plain one that is given the same random writes.
class SeriesTwin {
 public:
  SeriesTwin(Client& client, std::uint64_t seed);

  const std::string& database() const { return database_; }
  Collection& series() { return series_; }
  int below(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }
  static Date time_of(int second);

  // Each checks that the two have answered alike.
  void insert();
  void write();
  void write_in_transaction();
  void compare_everything();
  void compare_query(DocumentView options = {});

  void seal();
  // A sharded collection cannot have its shard key changed by a write to many documents.
  void keep_sensors() { keeps_sensors_ = true; }

 private:
  template <class Item, std::size_t kCount>
  const Item& pick(const Item (&items)[kCount]) {
    return items[below(kCount)];
  }

  Document reading(int second);
  std::string random_time();
  std::string random_filter();
  std::string random_group();
  std::string random_stages();
  void insert(DocumentView options);
  void write(DocumentView options);
  void write_buckets(DocumentView options);
  void run_on_both(const std::string& name, DocumentView fields, DocumentView options);

  Client& client_;
  std::string database_ = new_database();
  Collection series_;
  Collection plain_;
  std::mt19937_64 random_;
  int now_ = 0;
  int next_id_ = 0;
  bool keeps_sensors_ = false;
};

}  // namespace ostraca::test
