#pragma once

#include <future>
#include <string>

#include "tests/cluster/fixtures.h"

// What the cases of resharding, moves and metadata share.
namespace ostraca::test {

// A new database on the shared cluster, whose primary shard is shard0.
struct ReshardingFixture {
  ReshardingFixture();

  // {name: the collection, ...fields}, where `fields` is JSON.
  Document command(std::string_view name, std::string_view fields = "{}") const;
  ErrorCode try_admin(std::string_view name, std::string_view fields = "{}");
  void admin(std::string_view name, std::string_view fields = "{}");
  std::future<ErrorCode> start(Document command) const;  // On admin, by a client of its own.
  void create_index(std::string_view spec);

  Document catalog_entry();
  std::int64_t count_on(int shard, const std::string& name = kCollection);  // Orphans too.
  std::string inconsistencies();  // Their types, each once, in order.
  // The shards agree with the catalog, and have no copy left; nor has it any stray chunk.
  void check_tidy();

  Cluster& cluster = shared_cluster();
  const std::string database = new_database();
  const std::string ns = database + "." + kCollection;
  Client router = cluster.router(0).client();
  Collection collection = router.collection(database, kCollection);
};

// Holds operations at a phase, on the present config primary.
class Pause {
 public:
  Pause(Cluster& cluster, std::string phase);
  ~Pause();
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;

  void await_arrival();
  void end();

 private:
  std::int64_t configure(const char* mode);

  Server& server_;
  std::string phase_;
  std::int64_t earlier_hits_;
};

}  // namespace ostraca::test
