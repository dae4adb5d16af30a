#pragma once

#include <string_view>

namespace ostraca::net {

// Bytes that go with the current task until this is destroyed, and with the tasks that
// run_blocking() and run_concurrently() start for it. Tags nest, and the innermost holds.
class TaskTag {
 public:
  explicit TaskTag(std::string_view bytes);
  ~TaskTag();
  TaskTag(const TaskTag&) = delete;
  TaskTag& operator=(const TaskTag&) = delete;

  static std::string_view current();

 private:
  std::string_view outer_;
};

}  // namespace ostraca::net
