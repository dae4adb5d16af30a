#include "configsvr/balancer/settings.h"

#include <ctime>
#include <string>

#include "configsvr/chunk_changes.h"

namespace ostraca::configsvr {
namespace {

constexpr std::string_view kBalancerSetting = "balancer";
constexpr std::int64_t kDefaultChunkMegabytes = 128;
constexpr std::int64_t kMaxChunkMegabytes = 1024;
constexpr int kMinutesPerHour = 60;

Document setting(const CatalogView& view, std::string_view name) {
  return view.get(Table::kSettings, name).value_or(Document());
}

int minute_of(const std::tm& time) { return time.tm_hour * kMinutesPerHour + time.tm_min; }

int parse_minute(Value window, std::string_view name) {
  const Value given = window.is_document() ? window.as_document()[name] : Value();
  const std::string text(given.is_string() ? given.as_string() : "");
  std::tm time{};
  const char* end = ::strptime(text.c_str(), "%H:%M", &time);
  if (end == nullptr || *end != '\0') {
    fail(ErrorCode::kBadValue, "the balancer's activeWindow needs a {} of the form \"hh:mm\"",
         name);
  }
  return minute_of(time);
}

// `size` counts in these units of bytes.
std::int64_t checked_chunk_bytes(Value size, std::int64_t unit) {
  const double bytes = size.is_number() ? size.to_double() * static_cast<double>(unit) : 0;
  if (bytes >= kMegabyte && bytes <= kMaxChunkMegabytes * kMegabyte) {
    return static_cast<std::int64_t>(bytes);
  }
  fail(ErrorCode::kBadValue, "a chunk size must be from 1 to {} MB", kMaxChunkMegabytes);
}

std::int64_t chunk_bytes_of(const CatalogView& view, DocumentView collection) {
  const Value own = collection["maxChunkSizeBytes"];
  if (own.truthy()) return checked_chunk_bytes(own, 1);
  const Document common = setting(view, "chunksize");
  if (!common.has("value")) return kDefaultChunkMegabytes * kMegabyte;
  return checked_chunk_bytes(common["value"], kMegabyte);
}

bool is_not_off(Value flag) { return flag.is_nullish() || flag.truthy(); }

}  // namespace

ActiveWindow ActiveWindow::parse(Value window) {
  return {parse_minute(window, "start"), parse_minute(window, "stop")};
}

bool ActiveWindow::contains(int minute) const {
  return start <= stop ? start <= minute && minute <= stop : start <= minute || minute <= stop;
}

bool is_balancer_on(const CatalogView& view) {
  const Document balancer = setting(view, kBalancerSetting);
  return !balancer["stopped"].truthy() && !equal(balancer["mode"], "off");
}

void switch_balancer(Cluster& cluster, bool on) {
  const Document fields{{"_id", kBalancerSetting}, {"mode", on ? "full" : "off"}, {"stopped", !on}};
  edit_catalog(cluster.engine,
               [&fields](CatalogEdit& edit) { edit.set(Table::kSettings, fields); });
}

bool is_in_active_window(const CatalogView& view) {
  const Document balancer = setting(view, kBalancerSetting);
  if (balancer["activeWindow"].is_nullish()) return true;
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  ::localtime_r(&now, &local);
  return ActiveWindow::parse(balancer["activeWindow"]).contains(minute_of(local));
}

CollectionBalancing CollectionBalancing::read(const CatalogView& view, const Namespace& ns) {
  const Document collection = view.get(Table::kCollections, ns.full()).value_or(Document());
  const bool moves = !collection["noBalance"].truthy();
  return {.chunk_bytes = chunk_bytes_of(view, collection),
          .moves = moves,
          .merges = moves && is_not_off(collection["enableAutoMerge"]) &&
                    is_not_off(setting(view, "automerge")["enabled"])};
}

Document configure_collection_balancing(Runner& runner, const Arguments& args) {
  const Namespace ns = args.full_namespace();
  runner.cluster().catalog().require_sharded(ns);
  Builder fields;
  fields.add("_id", ns.full());
  if (args.has("chunkSize")) {
    const Value size = args["chunkSize"];  // Zero gives the cluster's.
    fields.add("maxChunkSizeBytes", size.truthy() ? checked_chunk_bytes(size, kMegabyte) : 0);
  }
  if (args.has("enableAutoMerger")) fields.add("enableAutoMerge", args.flag("enableAutoMerger"));
  if (args.has("enableBalancing")) fields.add("noBalance", !args.flag("enableBalancing"));
  const Document changes = fields.finish();
  edit_catalog(runner.cluster().engine,
               [&changes](CatalogEdit& edit) { edit.update(Table::kCollections, changes); });
  if (args.flag("defragmentCollection")) merge_neighbours(runner, ns, {});
  return {};
}

}  // namespace ostraca::configsvr
