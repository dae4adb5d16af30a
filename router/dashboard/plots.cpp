#include "router/dashboard/plots.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ostraca::router {
namespace {

constexpr std::int64_t kMaxPoints = 100;
constexpr std::pair<std::string_view, double> kPercentiles[] = {
    {"p50", 0.5}, {"p95", 0.95}, {"p99", 0.99}};

void add_rates(Builder& out, std::span<const Workload> history, const Bins& bins) {
  for (std::size_t kind = 0; kind < Workload::kKindNames.size(); ++kind) {
    out.open_array(Workload::kKindNames[kind]);
    for (std::size_t bin = 0; bin < history.size(); ++bin) {
      out.push(static_cast<double>(history[bin].operations[kind]) /
               static_cast<double>(bins.length(bin).count()));
    }
    out.close();
  }
}

void add_latencies(Builder& out, std::span<const Workload> history, std::size_t group) {
  for (const auto& [name, share] : kPercentiles) {
    out.open_array(name);
    for (const Workload& workload : history) {
      const std::optional<double> micros = percentile(workload.latencies[group], share);
      out.push(micros ? Value(std::round(*micros)) : Value::null());
    }
    out.close();
  }
}

}  // namespace

Bins plot_bins(std::chrono::seconds window, std::int64_t now) {
  const std::int64_t slices = std::clamp<std::int64_t>(window / kSliceLength, 1, kKeptSlices);
  const std::int64_t step = (slices + kMaxPoints - 1) / kMaxPoints;
  return {.first = (now - slices + step - 1) / step * step, .end = now, .step = step};
}

Document describe_plots(std::span<const Workload> history, const Bins& bins) {
  Builder out;
  out.open_array("times");
  std::chrono::milliseconds time = kSliceLength * bins.first;
  for (std::size_t bin = 0; bin < history.size(); ++bin) {
    time += bins.length(bin);
    out.push(std::int64_t{time.count()});
  }
  add_rates(out.close().open_document("rates"), history, bins);
  out.close().open_document("latencies");
  for (std::size_t group = 0; group < Workload::kGroupNames.size(); ++group) {
    add_latencies(out.open_document(Workload::kGroupNames[group]), history, group);
    out.close();
  }
  return out.close().finish();
}

}  // namespace ostraca::router
