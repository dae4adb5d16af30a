#include "tests/faults/checkers/register.h"

#include <algorithm>
#include <map>

namespace ostraca::test {
namespace {

constexpr RegisterOperation kCreation{{-1, 0, Outcome::kDone}, std::nullopt, 0};

struct Version {
  const RegisterOperation* write = nullptr;
  std::vector<const RegisterOperation*> reads;
  bool took_effect = false;
  const Version* next = nullptr;  // What a compare-and-set made of it.
};

using Versions = std::map<std::int64_t, Version>;

// A write, its reads, and the compare-and-sets that follow from it, with theirs. In a linear order
// nothing else comes between them, so the chain must hold the register from the first of their
// ends to the last of their starts.
struct Chain {
  const RegisterOperation* first_to_end = nullptr;
  const RegisterOperation* last_to_start = nullptr;

  Tick from() const { return first_to_end->attempt.acknowledged(); }
  Tick until() const { return last_to_start->attempt.start; }
  void add(const RegisterOperation* operation) {
    if (operation->attempt.acknowledged() < from()) first_to_end = operation;
    if (operation->attempt.start > until()) last_to_start = operation;
  }
};

std::string show(const RegisterOperation* operation) {
  std::string text;
  if (operation->read) text += fmt::format("read {} ", *operation->read);
  if (operation->written) text += fmt::format("write {} ", *operation->written);
  return text + describe(operation->attempt);
}

// A write of unknown outcome that nobody saw is taken not to have happened.
void take_effect(const RegisterOperation* operation, Versions& versions, Anomalies& anomalies) {
  while (true) {
    Version* made = operation->written ? &versions.at(*operation->written) : nullptr;
    if (made != nullptr && std::exchange(made->took_effect, true)) return;
    if (!operation->read) return;
    const auto source = versions.find(*operation->read);
    if (source == versions.end()) {
      return anomalies.add("unwritten value", "{}: its write failed or never was", show(operation));
    }
    Version& seen = source->second;
    if (made == nullptr) {
      seen.reads.push_back(operation);
    } else if (const Version* rival = std::exchange(seen.next, made)) {
      anomalies.add("lost update", "{} and {}", show(rival->write), show(operation));
    }
    operation = seen.write;
  }
}

Chain follow(const Version& first, Anomalies& anomalies) {
  Chain chain{first.write, first.write};
  const auto require_after = [&](const Chain& earlier, const RegisterOperation* operation) {
    if (operation->attempt.acknowledged() > earlier.until()) return;
    anomalies.add("not linearizable", "{} must precede {}, which had ended",
                  show(earlier.last_to_start), show(operation));
  };
  for (const Version* version = &first; version != nullptr; version = version->next) {
    require_after(chain, version->write);
    chain.add(version->write);
    const Chain before_reads = chain;
    for (const RegisterOperation* read : version->reads) {
      require_after(before_reads, read);
      chain.add(read);
    }
  }
  return chain;
}

// Where chains cannot be ordered, some two of them must each precede the other.
void check_order(std::vector<Chain> chains, Anomalies& anomalies) {
  std::ranges::sort(chains, {}, &Chain::from);
  for (auto one = chains.begin(); one != chains.end(); ++one) {
    for (auto other = one + 1; other != chains.end() && other->from() < one->until(); ++other) {
      if (other->until() < one->from()) continue;
      anomalies.add("not linearizable", "{} came before {}, and yet {} before {}",
                    show(one->first_to_end), show(other->last_to_start), show(other->first_to_end),
                    show(one->last_to_start));
    }
  }
}

}  // namespace

Anomalies check_register(std::span<const RegisterOperation> history) {
  Anomalies anomalies;
  Versions versions{{0, {.write = &kCreation, .took_effect = true}}};
  for (const RegisterOperation& operation : history) {
    if (operation.written && !operation.attempt.failed()) {
      versions[*operation.written].write = &operation;
    }
  }
  for (const RegisterOperation& operation : history) {
    if (operation.attempt.done()) take_effect(&operation, versions, anomalies);
  }
  std::vector<Chain> chains;
  for (const auto& [value, version] : versions) {
    if (version.took_effect && !version.write->read) chains.push_back(follow(version, anomalies));
  }
  check_order(std::move(chains), anomalies);
  return anomalies;
}

Anomalies check_session(std::span<const SessionStep> steps) {
  Anomalies anomalies;
  std::map<int, SessionStep> latest;
  for (const SessionStep& step : steps) {
    const SessionStep before = std::exchange(latest[step.key], step);
    if (step.version >= before.version + (step.wrote ? 1 : 0)) continue;
    anomalies.add(before.wrote ? "own write missed" : "session went back",
                  "version {} of document {} came after {}", step.version, step.key,
                  before.version);
  }
  return anomalies;
}

}  // namespace ostraca::test
