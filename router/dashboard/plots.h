#pragma once

#include <chrono>
#include <span>

#include "server/monitoring/history.h"

namespace ostraca::router {

// Covers the window that ends where the slice `now` begins. The bins start at multiples of their
// length, so a point keeps its value from one refresh to the next.
Bins plot_bins(std::chrono::seconds window, std::int64_t now);

// {times, rates: {find: [...], ...}, latencies: {reads: {p50: [...], p95, p99}, ...}}. A time is a
// bin's end, a rate is for each second, and a latency is in microseconds, or null.
Document describe_plots(std::span<const Workload> history, const Bins& bins);

}  // namespace ostraca::router
