#include "server/net/stream.h"

#include <algorithm>

#include "proto/error.h"
#include "server/net/sync.h"

namespace ostraca::net {
namespace {

constexpr std::size_t kSizeBytes = sizeof(std::uint32_t);
// What each of thousands of quiet connections costs.
constexpr std::size_t kFirstReadBytes = std::size_t{2} << 10;
// A busy stream keeps this much. A larger buffer is freed as soon as it is empty.
constexpr std::size_t kKeptBufferBytes = std::size_t{128} << 10;
// A frame gets this many times the memory that its sender has filled so far.
constexpr std::size_t kGrowthFactor = 4;

void recycle(Buffer& buffer) {
  if (buffer.capacity() > kKeptBufferBytes) buffer = {};
  buffer.clear();
}

// Drops the first `consumed` bytes, and leaves room to read towards a frame of `frame_size`.
void make_room(Buffer& bytes, std::size_t consumed, std::size_t frame_size) {
  // A read that filled the buffer suggests that more is waiting.
  const bool filled = bytes.size() == bytes.capacity();
  const std::size_t useful = std::max(frame_size, kKeptBufferBytes);
  const std::size_t grown =
      std::max(kFirstReadBytes, std::min(kGrowthFactor * bytes.capacity(), useful));
  const std::size_t rest = bytes.size() - consumed;
  if (rest == 0) {
    recycle(bytes);
  } else if (consumed > 0 && bytes.capacity() > kGrowthFactor * kKeptBufferBytes &&
             frame_size <= kKeptBufferBytes) {
    bytes = Buffer(bytes.view().substr(consumed));
    bytes.reserve(useful);
    return;
  } else if (consumed > 0) {
    std::memmove(bytes.data(), bytes.data() + consumed, rest);
    bytes.truncate(rest);
  }
  if (filled || bytes.capacity() == 0) bytes.reserve(grown);
}

}  // namespace

void read_exactly(Socket& socket, std::span<char> into, Deadline deadline) {
  while (!into.empty()) {
    const std::size_t count = socket.read_some(into, deadline);
    if (count == 0) fail(ErrorCode::kHostUnreachable, "the peer closed the connection");
    into = into.subspan(count);
  }
}

FrameReader::FrameReader(Socket& socket, std::size_t max_frame_bytes)
    : socket_(socket), max_frame_bytes_(max_frame_bytes) {}

std::string_view FrameReader::next(Deadline deadline) {
  const std::string_view frame = peek(SIZE_MAX, deadline);
  consumed_ += frame.size();
  return frame;
}

std::string_view FrameReader::peek(std::size_t count, Deadline deadline) {
  while (true) {
    const std::string_view rest = bytes_.view().substr(consumed_);
    std::size_t size = kSizeBytes;
    if (rest.size() >= kSizeBytes) {
      size = load<std::uint32_t>(rest.data());
      if (size < kSizeBytes || size > max_frame_bytes_) {
        fail(ErrorCode::kProtocolError, "a message claims {} bytes, and the limit is {}", size,
             max_frame_bytes_);
      }
      if (rest.size() >= std::min(size, count)) return rest.substr(0, size);
    }
    make_room(bytes_, std::exchange(consumed_, 0), size);
    const std::span room(bytes_.data() + bytes_.size(), bytes_.capacity() - bytes_.size());
    const std::size_t arrived = socket_.read_some(room, deadline);
    if (arrived == 0) return {};
    bytes_.extend(arrived);
  }
}

void FrameReader::free_buffer_over(std::size_t kept_bytes) {
  if (bytes_.capacity() <= kept_bytes || consumed_ < bytes_.size()) return;
  bytes_ = {};
  consumed_ = 0;
}

// Shared with the flush that is scheduled, which may outlive the writer.
struct BatchWriter::Impl : std::enable_shared_from_this<Impl> {
  std::size_t unsent_bytes() const { return sending.size() - sent + queued.size(); }

  void schedule_flush() {
    if (std::exchange(scheduled, true)) return;
    Loop::current()->at_end_of_turn([self = shared_from_this()] { self->flush(); });
  }

  void flush() {
    scheduled = false;
    try {
      if (socket != nullptr && !send_what_fits()) {
        socket->when_writable([self = shared_from_this()] { self->flush(); });
        scheduled = true;
      }
    } catch (const Error&) {
      socket->shut_down();
      socket = nullptr;
    }
    if (socket == nullptr) drop_unsent();
    notify();
  }

  // Returns whether that was everything. With two buffers, appending never moves a backlog.
  bool send_what_fits() {
    while (unsent_bytes() > 0) {
      if (sending.empty()) sending.swap(queued);
      sent += socket->try_write(sending.view().substr(sent));
      if (sent < sending.size()) return false;
      sent = 0;
      recycle(sending);
    }
    return true;
  }

  void drop_unsent() {
    sending = {};
    sent = 0;
    queued = {};
  }

  void notify() {
    if (!progressed.has_waiters()) return;
    const std::lock_guard lock(mutex);
    progressed.notify_all();
  }

  Socket* socket = nullptr;  // Null after a failure or the writer's end.
  Buffer sending;
  std::size_t sent = 0;
  Buffer queued;
  bool scheduled = false;
  std::mutex mutex;  // Only because Condition wants one.
  Condition progressed;
};

BatchWriter::BatchWriter(Socket& socket) : impl_(std::make_shared<Impl>()) {
  impl_->socket = &socket;
}

BatchWriter::~BatchWriter() {
  impl_->socket = nullptr;
  impl_->drop_unsent();
  impl_->notify();
}

Buffer& BatchWriter::output() {
  impl_->schedule_flush();
  return impl_->queued;
}

std::size_t BatchWriter::unsent_bytes() const { return impl_->unsent_bytes(); }

void BatchWriter::wait_for_room(std::size_t limit) {
  if (impl_->socket != nullptr && unsent_bytes() <= limit) return;
  const std::shared_ptr<Impl> impl = impl_;  // The writer may be destroyed meanwhile.
  std::unique_lock lock(impl->mutex);
  impl->progressed.wait_for(
      lock, [&] { return impl->socket == nullptr || impl->unsent_bytes() <= limit; });
  if (impl->socket == nullptr) fail(ErrorCode::kHostUnreachable, "the connection was closed");
}

}  // namespace ostraca::net
