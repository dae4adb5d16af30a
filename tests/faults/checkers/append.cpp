#include "tests/faults/checkers/append.h"

#include <algorithm>
#include <map>
#include <set>

#include "tests/faults/checkers/dependency_graph.h"

namespace ostraca::test {
namespace {

using Dependency = DependencyGraph::Dependency;
using Kind = DependencyGraph::Kind;
using List = std::vector<std::int64_t>;
using Lengths = std::map<int, std::size_t>;  // By key.

// The place of an append that no read saw.
constexpr std::size_t kUnseen = std::numeric_limits<std::int32_t>::max();

// What a transaction means to the others.
struct Effects {
  std::map<int, List> reads;  // Without its own appends.
  std::map<int, List> appends;
  bool committed = false;
};

struct Append {
  std::size_t writer = 0;
  int key = 0;
  std::size_t length = kUnseen;  // Of the list that it made.
};

std::string name_of(const std::vector<Dependency>& cycle) {
  const auto count = [&cycle](Kind kind) {
    return std::ranges::count(cycle, kind, &Dependency::kind);
  };
  const char* suffix = count(Kind::kRealTime) != 0 ? "-realtime" : "";
  const bool one_key =
      std::ranges::count(cycle, cycle[0].key, &Dependency::key) == std::ssize(cycle);
  if (count(Kind::kReadWrite) == 0) {
    return fmt::format("{}{}", count(Kind::kWriteRead) == 0 ? "G0" : "G1c", suffix);
  }
  if (one_key && count(Kind::kWriteWrite) + 1 == std::ssize(cycle)) return "lost update";
  return fmt::format("{}{}", count(Kind::kReadWrite) == 1 ? "G-single" : "G-nonadjacent", suffix);
}

class ListCheck {
 public:
  explicit ListCheck(std::span<const ListTransaction> history)
      : history_(history), effects_(history.size()), graph_(history.size()) {}

  Anomalies run(RealTime real_time) {
    for (std::size_t i = 0; i < history_.size(); ++i) summarize(i);
    for (const auto& [key, order] : orders_) place_appends(key, order);
    for (std::size_t i = 0; i < history_.size(); ++i) check_reads(i);
    // Without one order of each list, dependencies mean nothing.
    if (!anomalies_.empty()) return anomalies_;

    for (const auto& [key, order] : orders_) {
      check_recency(key);
      check_wholeness(key, order);
      add_dependencies(key, order);
    }
    if (real_time == RealTime::kTotal) add_real_time();
    report(graph_.find_cycle());
    return anomalies_;
  }

 private:
  std::string show(std::size_t i) const {
    std::string text = fmt::format("T{} {}", i, describe(history_[i].attempt));
    for (const auto& [key, appended, list] : history_[i].steps) {
      text += appended ? fmt::format(" append({}, {})", key, *appended)
                       : fmt::format(" read({}: {} up to {})", key, list.size(),
                                     list.empty() ? 0 : list.back());
    }
    return text;
  }

  std::size_t writer_of(std::int64_t value) const { return appends_.at(value).writer; }

  void summarize(std::size_t i) {
    Effects& effects = effects_[i];
    effects.committed = history_[i].attempt.done();
    for (const auto& [key, appended, list] : history_[i].steps) {
      if (appended) {
        effects.appends[key].push_back(*appended);
        appends_[*appended] = {i, key};
      } else if (!take_read(effects, key, list)) {
        anomalies_.add("internal", "{} contradicts itself on list {}", show(i), key);
      }
    }
  }

  bool take_read(Effects& effects, int key, const List& list) {
    const List own = effects.appends.contains(key) ? effects.appends[key] : List();
    if (list.size() < own.size() || !std::equal(own.rbegin(), own.rend(), list.rbegin())) {
      return false;
    }
    const List others(list.begin(), list.end() - std::ssize(own));
    if (List& order = orders_[key]; others.size() > order.size()) order = others;
    return effects.reads.emplace(key, others).first->second == others;
  }

  void place_appends(int key, const List& order) {
    for (std::size_t length = 1; length <= order.size(); ++length) {
      const std::int64_t value = order[length - 1];
      const auto found = appends_.find(value);
      if (found == appends_.end() || found->second.key != key) {
        anomalies_.add("unwritten value", "nobody appended {} to list {}", value, key);
        continue;
      }
      Append& append = found->second;
      effects_[append.writer].committed = true;
      if (std::exchange(append.length, length) != kUnseen) {
        anomalies_.add("duplicate", "list {} has {} twice, of {}", key, value, show(append.writer));
      }
      if (history_[append.writer].attempt.failed()) {
        anomalies_.add("G1a", "list {} has {}, of {}", key, value, show(append.writer));
      }
    }
  }

  void check_reads(std::size_t i) {
    for (const auto& [key, list] : effects_[i].reads) {
      if (!std::equal(list.begin(), list.end(), orders_.at(key).begin())) {
        anomalies_.add("incompatible order", "{} saw list {} as no prefix of its longest read",
                       show(i), key);
      } else if (!list.empty() && appends_.contains(list.back())) {
        const Append& last = appends_.at(list.back());
        if (effects_[last.writer].appends.at(last.key).back() == list.back()) continue;
        anomalies_.add("G1b", "{} saw list {} in the middle of {}", show(i), key,
                       show(last.writer));
      }
    }
  }

  // The length of each list once the transaction had committed, if it did.
  Lengths lengths_made(std::size_t i) const {
    Lengths lengths;
    if (!effects_[i].committed) return lengths;
    for (const auto& [key, values] : effects_[i].appends) {
      for (const std::int64_t value : values) {
        lengths[key] = std::max(lengths[key], appends_.at(value).length);
      }
    }
    return lengths;
  }

  void check_recency(int key) {
    std::vector<std::pair<Tick, std::int64_t>> sightings;
    std::vector<std::pair<std::size_t, std::size_t>> found;  // Who began from what length.
    for (std::size_t i = 0; i < history_.size(); ++i) {
      const auto& [reads, appends, committed] = effects_[i];
      if (reads.contains(key)) {
        sightings.emplace_back(history_[i].attempt.end, reads.at(key).size());
        found.emplace_back(i, reads.at(key).size());
      }
      if (!committed || !appends.contains(key)) continue;
      sightings.emplace_back(history_[i].attempt.acknowledged(), lengths_made(i).at(key));
      const std::size_t first = appends_.at(appends.at(key).front()).length;
      if (first != kUnseen) found.emplace_back(i, first - 1);
    }
    const Watermark known(std::move(sightings));
    for (const auto& [i, length] : found) {
      const auto least = static_cast<std::size_t>(known.before(history_[i].attempt.start));
      if (length >= least) continue;
      if (least == kUnseen) {
        anomalies_.add("lost", "{} missed an acknowledged append to list {}", show(i), key);
      } else {
        anomalies_.add("stale read", "{} found {} in list {}, which had had {}", show(i), length,
                       key, least);
      }
    }
  }

  // Whoever sees part of a transaction in this list sees the rest of it in the others.
  void check_wholeness(int key, const List& order) {
    std::vector<Lengths> implied(1);  // By the length of this list.
    for (const std::int64_t value : order) {
      Lengths lengths = implied.back();
      for (const auto& [other, length] : lengths_made(writer_of(value))) {
        lengths[other] = std::max(lengths[other], length);
      }
      implied.push_back(std::move(lengths));
    }
    for (std::size_t i = 0; i < history_.size(); ++i) {
      const std::map<int, List>& reads = effects_[i].reads;
      if (!reads.contains(key)) continue;
      for (const auto& [other, least] : implied[reads.at(key).size()]) {
        if (!reads.contains(other) || reads.at(other).size() >= least) continue;
        anomalies_.add("fractured read", "{} saw a transaction in list {}, but not in list {}",
                       show(i), key, other);
      }
    }
  }

  void add_dependencies(int key, const List& order) {
    for (std::size_t at = 1; at < order.size(); ++at) {
      graph_.add({writer_of(order[at - 1]), writer_of(order[at]), Kind::kWriteWrite, key});
      if (writer_of(order[at - 1]) == writer_of(order[at])) check_sequence(key, order, at);
    }
    for (std::size_t i = 0; i < history_.size(); ++i) {
      if (!history_[i].one_snapshot || !effects_[i].reads.contains(key)) continue;
      const std::size_t length = effects_[i].reads.at(key).size();
      if (length > 0) graph_.add({writer_of(order[length - 1]), i, Kind::kWriteRead, key});
      if (length < order.size()) graph_.add({i, writer_of(order[length]), Kind::kReadWrite, key});
    }
  }

  // Two neighbours that one transaction appended.
  void check_sequence(int key, const List& order, std::size_t at) {
    const List& made = effects_[writer_of(order[at])].appends.at(key);
    if (std::ranges::find(made, order[at - 1]) + 1 == std::ranges::find(made, order[at])) return;
    anomalies_.add("internal", "list {} reorders {}", key, show(writer_of(order[at])));
  }

  // Leaves out the dependencies that follow from others, so each has about one for each client.
  void add_real_time() {
    std::map<Tick, std::size_t> events;
    for (std::size_t i = 0; i < history_.size(); ++i) {
      events[history_[i].attempt.start] = i;
      if (history_[i].attempt.done()) events[history_[i].attempt.end] = i;
    }
    std::set<std::size_t> latest;
    for (const auto& [tick, i] : events) {
      const Tick start = history_[i].attempt.start;
      if (tick == start) {
        for (const std::size_t earlier : latest) graph_.add({earlier, i, Kind::kRealTime});
        continue;
      }
      std::erase_if(latest, [&](std::size_t other) { return history_[other].attempt.end < start; });
      latest.insert(i);
    }
  }

  void report(const std::vector<Dependency>& cycle) {
    if (cycle.empty()) return;
    constexpr const char* kReasons[] = {"was overwritten by", "was read by", "missed",
                                        "ended before"};
    std::string story;
    for (const auto& [from, to, kind, key] : cycle) {
      story += fmt::format("\n  {} {} T{}", show(from), kReasons[static_cast<int>(kind)], to);
      if (kind != Kind::kRealTime) story += fmt::format(" in list {}", key);
    }
    anomalies_.add(name_of(cycle), "{}", story);
  }

  std::span<const ListTransaction> history_;
  std::vector<Effects> effects_;
  std::map<std::int64_t, Append> appends_;  // By value.
  std::map<int, List> orders_;              // The longest read of each list.
  DependencyGraph graph_;
  Anomalies anomalies_;
};

}  // namespace

Anomalies check_lists(std::span<const ListTransaction> history, RealTime real_time) {
  return ListCheck(history).run(real_time);
}

}  // namespace ostraca::test
