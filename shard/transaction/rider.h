#pragma once

#include <cstddef>

namespace ostraca::shard {

class Writer;

// Gathers changes from the steps of one write set, so that it writes once for all of them.
class Rider {
 public:
  virtual ~Rider() = default;

  // A step has ended. Unless it is kept, so must nothing be that it has added.
  virtual void end_step(bool kept) = 0;
  virtual std::size_t byte_size() const = 0;  // About what it will write.
  // The running step would be too large. Makes do with next to nothing of what that has added.
  virtual void shed_step() = 0;
  // After the last step. It may read, put and erase, and lock only by Writer::try_lock().
  virtual void write(Writer& writer) = 0;
};

}  // namespace ostraca::shard
