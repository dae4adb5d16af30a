#include "server/net/task_tag.h"

#include <utility>

#include "server/net/runtime.h"

namespace ostraca::net {

TaskTag::TaskTag(std::string_view bytes) : outer_(std::exchange(current_task().tag, bytes)) {}

TaskTag::~TaskTag() { current_task().tag = outer_; }

std::string_view TaskTag::current() { return current_task().tag; }

}  // namespace ostraca::net
