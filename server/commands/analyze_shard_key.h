#pragma once

namespace ostraca {

class Server;
namespace cluster {
class RoutingCache;
}

// `cache` is a router's, and null on a member.
void add_analyze_shard_key(Server& server, cluster::RoutingCache* cache);

}  // namespace ostraca
