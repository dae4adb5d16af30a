#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proto/document.h"
#include "server/monitoring/history.h"

namespace ostraca {

class Server;

// What a router's dashboard asks of every process. It is answered from memory, in any state.
struct ReportNode {
  static constexpr std::string_view kName = "_reportNode";

  struct Reply {
    // host, version, uptimeSeconds, connections, residentBytes, perSecond, and on a member
    // serverStatus's replication and storage.
    Document vitals;
    std::vector<Workload> history;  // One for each bin.
    std::vector<Document> slow;     // As SlowCommands has them; a running one has its opid.
    std::vector<Document> work;     // Monitoring::background_work.

    Document encode() const;
    static Reply decode(DocumentView reply);
  };

  Bins bins;

  Document encode() const;
  static ReportNode decode(DocumentView command);
};

ReportNode::Reply report_node(Server& server, const ReportNode& request);

}  // namespace ostraca
