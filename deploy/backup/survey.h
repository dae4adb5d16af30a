#pragma once

#include "deploy/backup/contents.h"
#include "deploy/client/client.h"

namespace ostraca::deploy {

// Makes the deployment keep its history, and renews that for as long as this lives. From a fiber.
class HistoryHold {
 public:
  explicit HistoryHold(const Uri& uri) : client_(uri) {}
  ~HistoryHold();

  // A time within the hold that covers every write acknowledged so far. The first call begins it.
  ClusterTime fresh_time(Client& client);

 private:
  void keep_renewing();

  Uuid id_ = Uuid::generate();
  Client client_;
  bool held_ = false;
  net::TaskGroup renewal_;
};

struct Survey {
  ClusterTime time;
  Contents contents;
};

// What the deployment had at a recent time, one at which no change of placement was half done.
Survey survey(Client& client, HistoryHold& hold);

}  // namespace ostraca::deploy
