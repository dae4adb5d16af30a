#include "configsvr/balancer/balancer.h"

#include <algorithm>
#include <map>

#include "configsvr/balancer/errands.h"
#include "configsvr/balancer/settings.h"
#include "configsvr/placement.h"
#include "server/log.h"

namespace ostraca::configsvr {
namespace {

using shard::CollectionLoad;
using shard::ReportLoad;
using std::chrono::seconds;

// Between rounds that find nothing to do. It is also the window over which heat is measured.
constexpr seconds kIdlePeriod{5};
constexpr seconds kReportPatience{3};
// A collection whose move came to nothing is left alone for a while, twice as long each time.
constexpr net::Duration kFirstRest = seconds(1);
constexpr net::Duration kLongestRest = seconds(60);
// Chunks that were cut by hand are not merged before they could be put to use.
constexpr seconds kMergeAge{3600};
// Measuring a jumbo chunk reads all of it. A change of the settings brings that forward.
constexpr seconds kJumboReviewPeriod{600};
constexpr Table kWatchedTables[] = {Table::kShards, Table::kCollections, Table::kSettings,
                                    Table::kTags};

// Whether the shard had heard of the collection's latest change when it reported.
bool is_current(const CollectionEntry& collection, std::string_view shard,
                const CollectionLoad* load) {
  return load == nullptr || version_on(collection, shard) == load->version;
}

// What the shards said at the start of a round.
struct Reports {
  Reports(Cluster& cluster, const CatalogView& view)
      : shards(view.shards()), replies(shards.size()), silent(shards.size()) {
    net::run_concurrently(shards.size(), [&](std::size_t i) {
      try {
        const net::TimeLimit limit(net::Clock::now() + kReportPatience);
        replies[i] = cluster.ask(shards[i].name, ReportLoad{});
      } catch (const Error& error) {
        net::check_interrupt();
        log::debug("{} does not report its load: {}", shards[i].name, error.what());
        silent[i] = true;
      }
    });
  }

  // Those that may need a move, with each shard's load.
  std::map<std::string, std::vector<const CollectionLoad*>> collections(
      const CatalogView& view) const {
    std::map<std::string, std::vector<const CollectionLoad*>> found;
    const auto add = [&](std::string_view ns) -> auto& {
      return found.try_emplace(std::string(ns), shards.size()).first->second;
    };
    for (const Document& range : view.find(Table::kTags)) add(Fields(range, "tag").string("ns"));
    for (std::size_t i = 0; i < shards.size(); ++i) {
      for (const CollectionLoad& load : replies[i].collections) add(load.ns.full())[i] = &load;
      if (!shards[i].draining) continue;
      const Document listing{{"shardVersions.shard", shards[i].name}};
      for (const Document& entry : view.find(Table::kCollections, listing)) {
        add(Fields(entry, "collection").string("_id"));
      }
    }
    return found;
  }

  std::string summary() const {
    std::string bytes;
    for (std::size_t i = 0; i < shards.size(); ++i) {
      bytes += silent[i] ? "?" : replies[i].encode().bytes();
    }
    return bytes;
  }

  std::vector<ShardEntry> shards;
  std::vector<ReportLoad::Reply> replies;
  std::vector<bool> silent;
};

}  // namespace

// One term as primary.
class Balancer::Rounds {
 public:
  explicit Rounds(Balancer& balancer)
      : balancer_(balancer), runner_(balancer.runner_), cluster_(runner_.cluster()) {}

  // Returns whether the next should follow at once.
  bool run_one() {
    const net::Deadline began = net::Clock::now();
    outcome_ = {};
    try {
      const std::lock_guard lock(balancer_.round_);
      balance();
    } catch (const Error& error) {
      balancer_.moving_ = false;
      net::check_interrupt();
      outcome_.failure = error;
    }
    record(net::Clock::now() - began);
    return outcome_.done > 0;
  }

 private:
  struct Outcome {
    std::int32_t planned = 0;
    std::int32_t done = 0;
    std::optional<Error> failure;
  };
  struct Rest {
    net::Deadline until;
    net::Duration length{};
  };

  void balance() {
    const bool changed = catalog_has_changed();
    const CatalogView view = cluster_.catalog();
    if (changed) settled_on_.reset();
    if (!is_balancer_on(view) || !is_in_active_window(view)) return;
    ++balancer_.round_count_;
    if (net::Clock::now() >= next_merge_) merge_old_chunks(view);
    if (net::Clock::now() >= next_jumbo_review_) review_jumbo_chunks(view);
    if (view.count(Table::kShards) < 2 || view.count(Table::kCollections) == 0) return;

    const Reports reports(cluster_, view);
    std::string summary = reports.summary();
    if (summary == settled_on_) return;
    settled_on_ = std::move(summary);
    const std::vector<Errand> errands = plan(view, reports);
    outcome_.planned = static_cast<std::int32_t>(errands.size());
    if (!errands.empty()) settled_on_.reset();
    balancer_.moving_ = !errands.empty();
    net::run_concurrently(errands.size(), [&](std::size_t i) {
      attempt(errands[i].ns.full(), [&] { perform(errands[i]); });
    });
    balancer_.moving_ = false;
  }

  bool catalog_has_changed() {
    if (watches_.empty()) {
      runner_.wait_until_open();
      for (const Table table : kWatchedTables)
        watches_.push_back(watch_table(cluster_.engine, table));
    }
    bool changed = false;
    for (std::size_t i = 0; i < watches_.size(); ++i) {
      if (watches_[i]->take().empty()) continue;
      changed = true;
      if (kWatchedTables[i] == Table::kSettings) next_jumbo_review_ = {};
    }
    return changed;
  }

  std::vector<Errand> plan(const CatalogView& view, const Reports& reports) {
    const auto collections = reports.collections(view);
    std::erase_if(rests_, [&](const auto& rest) { return !collections.contains(rest.first); });
    std::vector<bool> busy = reports.silent;
    std::vector<Errand> errands;
    // Each round starts after the collection that the last one served first.
    auto next = collections.upper_bound(first_served_);
    for (std::size_t left = collections.size(); left > 0; --left, ++next) {
      if (std::ranges::count(busy, false) < 2) break;
      if (next == collections.end()) next = collections.begin();
      net::cooperate();
      if (errands.empty()) first_served_ = next->first;
      attempt(next->first, [&] {
        const std::optional<CollectionEntry> collection =
            view.collection(Namespace::parse(next->first));
        if (!collection || !is_ready(view, *collection, reports.shards, next->second)) return;
        std::ranges::move(
            plan_errands(cluster_, view, *collection, reports.shards, next->second, busy),
            std::back_inserter(errands));
      });
    }
    return errands;
  }

  bool is_ready(const CatalogView& view, const CollectionEntry& collection,
                std::span<const ShardEntry> shards, std::span<const CollectionLoad* const> loads) {
    if (collection.unsplittable || !CollectionBalancing::read(view, collection.ns).moves)
      return false;
    const auto rest = rests_.find(collection.ns.full());
    bool ready = rest == rests_.end() || rest->second.until <= net::Clock::now();
    for (std::size_t i = 0; i < shards.size(); ++i) {
      ready = ready && is_current(collection, shards[i].name, loads[i]);
    }
    if (!ready) settled_on_.reset();
    return ready;
  }

  void perform(const Errand& errand) {
    if (!run_errand(runner_, errand)) return rest(errand.ns.full());
    ++outcome_.done;
    rests_.erase(std::string(errand.ns.full()));
  }

  // One collection's trouble does not stop the others.
  void attempt(std::string_view ns, FunctionRef<void()> work) {
    try {
      work();
    } catch (const Error& error) {
      net::check_interrupt();
      outcome_.failure = Error(error.code(), fmt::format("{}: {}", ns, error.what()));
      rest(ns);
    }
  }

  void rest(std::string_view ns) {
    Rest& rest = rests_[std::string(ns)];
    rest.length = std::clamp(2 * rest.length, kFirstRest, kLongestRest);
    rest.until = net::Clock::now() + rest.length;
  }

  void merge_old_chunks(const CatalogView& view) {
    next_merge_ = net::Clock::now() + kMergeAge;
    const std::uint32_t now = cluster_.engine.clock().tick().seconds;
    const MergeScope scope{
        .unchanged_since = {now - static_cast<std::uint32_t>(kMergeAge.count())}};
    for (const Document& stored : view.find(Table::kCollections)) {
      const CollectionEntry collection = CollectionEntry::decode(stored);
      const Namespace& ns = collection.ns;
      attempt(ns.full(), [&] {
        if (collection.unsplittable || !CollectionBalancing::read(view, ns).merges) return;
        if (runner_.try_turn({}, ns.full())) merge_neighbours(runner_, ns, scope);
      });
    }
  }

  void review_jumbo_chunks(const CatalogView& view) {
    next_jumbo_review_ = net::Clock::now() + kJumboReviewPeriod;
    for (const Document& stored : view.find(Table::kChunks, Document{{"jumbo", true}})) {
      const ChunkEntry chunk = ChunkEntry::decode(stored);
      for (const Document& owner : view.find(Table::kCollections, Document{{"uuid", chunk.uuid}})) {
        const Namespace ns = CollectionEntry::decode(owner).ns;
        attempt(ns.full(), [&] {
          if (CollectionBalancing::read(view, ns).moves) review_jumbo(runner_, ns, chunk);
        });
      }
    }
  }

  // sh.status() reads errorOccured, in that spelling. An idle round leaves no trace, and neither
  // does one that only repeats a failure.
  void record(net::Duration length) {
    const std::string trouble = outcome_.failure ? outcome_.failure->what() : "";
    const bool is_news = std::exchange(last_trouble_, trouble) != trouble && !trouble.empty();
    if (is_news) log::warning("The balancer is held up: {}", trouble);
    if (outcome_.done == 0 && !is_news) return;
    const Document details{
        {"executionTimeMillis", Value::narrowest(length / std::chrono::milliseconds(1))},
        {"errorOccured", !trouble.empty()},
        {"errmsg", trouble.empty() ? Value() : Value(trouble)},
        {"candidateChunks", outcome_.planned},
        {"chunksMoved", outcome_.done}};
    try {
      edit_catalog(cluster_.engine, [&details](CatalogEdit& edit) {
        edit.set(Table::kActionLog, log_entry("balancer.round", "", details));
      });
    } catch (const Error& error) {
      net::check_interrupt();
      log::warning("Could not log a round of the balancer: {}", error.what());
    }
  }

  Balancer& balancer_;
  Runner& runner_;
  Cluster& cluster_;
  std::vector<std::unique_ptr<shard::ChangedRecords>> watches_;
  // The reports of a round that found nothing to do, while the catalog stays as it was.
  std::optional<std::string> settled_on_;
  std::map<std::string, Rest, std::less<>> rests_;
  std::string first_served_;
  net::Deadline next_merge_ = net::Clock::now() + kMergeAge;
  net::Deadline next_jumbo_review_ = net::Clock::now() + kJumboReviewPeriod;
  Outcome outcome_;
  std::string last_trouble_;
};

void Balancer::run() {
  Rounds rounds(*this);
  while (true) {
    if (!rounds.run_one()) wanted_.take(net::Clock::now() + kIdlePeriod);
  }
}

Document Balancer::start(const Arguments& /*args*/) {
  switch_balancer(runner_.cluster(), true);
  wake();
  return {};
}

// Once it returns, nothing moves by itself.
Document Balancer::stop(const Arguments& /*args*/) {
  switch_balancer(runner_.cluster(), false);
  const std::lock_guard lock(round_);
  return {};
}

Document Balancer::status(const Arguments& /*args*/) {
  return {{"mode", is_balancer_on(runner_.cluster().catalog()) ? "full" : "off"},
          {"inBalancerRound", moving_.load()},
          {"numBalancerRounds", round_count_.load()}};
}

Document Balancer::collection_status(const Arguments& args) {
  Cluster& cluster = runner_.cluster();
  const CatalogView view = cluster.catalog();
  const CollectionEntry collection = view.require_sharded(args.full_namespace());
  const std::vector<ShardEntry> shards = view.shards();
  std::vector<ReportLoad::Reply> replies(shards.size());
  std::vector<const CollectionLoad*> loads(shards.size());
  net::run_concurrently(shards.size(), [&](std::size_t i) {
    replies[i] = cluster.ask(shards[i].name, ReportLoad{collection.ns});
    if (!replies[i].collections.empty()) loads[i] = &replies[i].collections.front();
  });
  std::vector<bool> busy(shards.size());
  const std::vector<Errand> errands = plan_errands(cluster, view, collection, shards, loads, busy);
  const auto chunk_bytes = CollectionBalancing::read(view, collection.ns).chunk_bytes;
  return {
      {"chunkSize", static_cast<double>(chunk_bytes) / kMegabyte},
      {"balancerCompliant", errands.empty()},
      {"firstComplianceViolation", errands.empty() ? Value() : name_of(errands.front().reason)}};
}

}  // namespace ostraca::configsvr
