#pragma once

#include <set>
#include <string>

#include "tests/faults/checkers/history.h"

// What the checkers' tests write histories with.
namespace ostraca::test {

inline Attempt done(Tick start, Tick end) { return {start, end, Outcome::kDone}; }
inline Attempt failed(Tick start, Tick end) { return {start, end, Outcome::kFailed}; }
inline Attempt unknown(Tick start, Tick end) { return {start, end, Outcome::kUnknown}; }

// The kinds that were found, in alphabetical order: "duplicate, lost".
inline std::string kinds(const Anomalies& anomalies) {
  std::set<std::string> distinct;
  for (const Anomaly& anomaly : anomalies) distinct.insert(anomaly.kind);
  std::string text;
  for (const std::string& kind : distinct) text += (text.empty() ? "" : ", ") + kind;
  return text;
}

}  // namespace ostraca::test
