#include "router/dashboard/dashboard.h"

#include <algorithm>
#include <string>
#include <utility>

#include "proto/json.h"
#include "router/dashboard/assets.h"
#include "router/dashboard/cluster_view.h"
#include "router/dashboard/collections_view.h"
#include "server/http/service.h"
#include "server/monitoring/history.h"

namespace ostraca::router {
namespace {

using http::Audience;
using http::Request;
using http::Response;
using http::Status;

constexpr std::string_view kFrontPage = "index.html";
constexpr int kDefaultWindowSeconds = 120;

constexpr std::pair<std::string_view, std::string_view> kContentTypes[] = {
    {".html", "text/html; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"},
    {".svg", "image/svg+xml"},
};

Document cluster_page(const Sources& sources, const Request& request) {
  const int longest = static_cast<int>((kSliceLength * kKeptSlices).count());
  const int window = request.number("window", longest).value_or(kDefaultWindowSeconds);
  return view_cluster(sources, std::chrono::seconds(window), request.parameter("set").value_or(""));
}

Document collections_page(const Sources& sources, const Request& request) {
  return view_collections(sources, {.search = request.parameter("search").value_or(""),
                                    .after = request.parameter("after").value_or(""),
                                    .tracked_only = request.number("sharded", 1) == 1});
}

Document chunks_page(const Sources& sources, const Request& request) {
  const std::optional<std::string> ns = request.parameter("ns");
  if (!ns) fail(ErrorCode::kBadValue, "The parameter ns is required");
  return view_chunks(sources, {.ns = *ns,
                               .first = request.number("first", INT32_MAX).value_or(0),
                               .end = request.number("end", INT32_MAX).value_or(INT32_MAX)});
}

constexpr std::pair<std::string_view, Document (*)(const Sources&, const Request&)> kJsonPages[] = {
    {"/api/cluster", cluster_page},
    {"/api/collections", collections_page},
    {"/api/chunks", chunks_page},
};

void add_asset(http::Service& pages, const Asset& asset) {
  const auto* row = std::ranges::find_if(
      kContentTypes, [&](const auto& known) { return asset.name.ends_with(known.first); });
  if (row == std::end(kContentTypes)) return;  // An editor's leftover, say.
  pages.add(asset.name == kFrontPage ? "/" : "/" + std::string(asset.name), Audience::kMonitors,
            [asset, type = row->second](const Request&) {
              return Response{Status::kOk, type, std::string(asset.bytes)};
            });
}

}  // namespace

void add_dashboard(const Sources& sources) {
  http::Service& pages = sources.server.http();
  for (const Asset& asset : dashboard_assets()) add_asset(pages, asset);
  for (const auto& [path, view] : kJsonPages) {
    pages.add(path, Audience::kMonitors, [sources, view](const Request& request) {
      return Response{Status::kOk, "application/json", to_json(view(sources, request))};
    });
  }
}

}  // namespace ostraca::router
