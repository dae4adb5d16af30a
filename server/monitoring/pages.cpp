#include "server/monitoring/pages.h"

#include "server/http/service.h"
#include "server/monitoring/exposition.h"
#include "server/monitoring/metrics.h"
#include "server/server.h"

namespace ostraca {
namespace {

using http::Audience;
using http::Request;
using http::Response;
using http::Status;

// A router is ready even without the config servers, since it serves the placements that it knows.
Response readiness(Server& server) {
  const Node::Description node = server.node().describe(false);
  if (node.writable || node.fields["secondary"].truthy()) return Response::text(Status::kOk, "ok");
  return Response::text(Status::kUnavailable, "not ready");
}

}  // namespace

void add_monitoring_pages(Server& server) {
  http::Service& pages = server.http();
  pages.add("/health", Audience::kAnyone, [&server](const Request&) { return readiness(server); });
  pages.add("/health/live", Audience::kAnyone,
            [](const Request&) { return Response::text(Status::kOk, "ok"); });
  pages.add("/metrics", Audience::kMonitors, [&server](const Request&) {
    return Response{Status::kOk, Exposition::kContentType, describe_metrics(server)};
  });
}

}  // namespace ostraca
