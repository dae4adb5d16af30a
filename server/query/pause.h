#pragma once

#include <mutex>
#include <vector>

namespace ostraca::query {

// A part of a running query that holds something which it can get again.
class Pausable {
 public:
  // The query may now wait for minutes. Rows that have been delivered must stay valid. Must not
  // suspend.
  virtual void pause() = 0;

 protected:
  ~Pausable() = default;
};

// Those of one query. Thread-safe.
class Pausables {
 public:
  void add(Pausable& part);
  void remove(Pausable& part);
  void pause_all();  // Only between two calls of the query's source.

 private:
  std::mutex mutex_;
  std::vector<Pausable*> parts_;
};

}  // namespace ostraca::query
