#pragma once

#include <cstdint>

namespace ostraca::query {

// A Source that may make rows more cheaply if it knows that they will be thrown away.
class Skipper {
 public:
  virtual ~Skipper() = default;

  // Comes before the first row. That many rows still come, but their documents may be empty.
  virtual void expect_skip(std::int64_t rows) = 0;
};

}  // namespace ostraca::query
