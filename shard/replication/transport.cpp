#include "shard/replication/transport.h"

#include <algorithm>
#include <array>

#include "server/log.h"
#include "server/net/peer.h"
#include "server/net/stream.h"

namespace ostraca::replication {
namespace {

using std::chrono::milliseconds;

constexpr std::size_t kReadBytes = std::size_t{32} << 10U;
// A larger payload is sent from where it lies, in a system call of its own.
constexpr std::size_t kMaxCopiedBytes = std::size_t{16} << 10U;
constexpr std::size_t kMaxGatheredBytes = std::size_t{128} << 10U;
// Followers bounds what is in flight; this is for a peer that asks and never reads.
constexpr std::size_t kMaxQueuedMessages = 100'000;
// A lone request may rightly go unanswered, as after a change of term.
constexpr int kMinUnanswered = 3;
constexpr milliseconds kConnectTimeout(2000);
constexpr milliseconds kFirstRetryDelay(20);
constexpr milliseconds kMaxRetryDelay(500);
constexpr milliseconds kProgressInterval(100);

// Reads the rest of a frame straight into the memory that its entries will keep.
Message read_long_frame(net::Socket& socket, std::string_view start, FunctionRef<void()> on_slow) {
  const std::size_t size = load<std::uint32_t>(start.data());
  if (size > kMaxFrameBytes) fail(ErrorCode::kProtocolError, "a message claims {} bytes", size);
  const auto frame = std::make_shared<Buffer>();
  frame->reserve(size);
  frame->append(start);
  std::span<char> rest(frame->extend(size - start.size()), size - start.size());
  net::Deadline next_notice = net::Clock::now() + kProgressInterval;
  while (!rest.empty()) {
    const std::size_t count = socket.read_some(rest);
    if (count == 0) fail(ErrorCode::kHostUnreachable, "the connection was closed");
    rest = rest.subspan(count);
    if (net::Clock::now() < next_notice) continue;
    next_notice = net::Clock::now() + kProgressInterval;
    on_slow();
  }
  return decode_message(frame->view(), frame);
}

bool is_short(const std::vector<Message>& messages) {
  std::size_t bytes = 0;
  for (const Message& message : messages) {
    for (const Entry& entry : message.entries) bytes += entry.payload.size();
  }
  return bytes <= kMaxGatheredBytes;
}

}  // namespace

struct Transport::Stream {
  net::Socket socket;
  ServerId peer = kNobody;
  std::string host;
  std::uint64_t generation = 0;

  std::vector<Message> queue;
  Buffer unwritten;  // The rest of a write that did not fit; it comes before the queue.
  bool is_writing = false;
  net::Condition has_work;
  bool is_closed = false;
  int unanswered = 0;
  net::Deadline unanswered_since;

  bool needs_writer() const { return !is_writing && (!queue.empty() || !unwritten.empty()); }
};

struct Transport::Link {
  std::string host;
  StreamPtr stream;
  std::string failure;
  bool is_wanted = true;
  net::Event retry;
};

Transport::Transport(Owner& owner, net::Loop& loop, net::TaskGroup& tasks)
    : owner_(owner), loop_(loop), tasks_(tasks) {}

Transport::~Transport() = default;

void Transport::set_hosts(const std::vector<std::string>& hosts, net::Duration patience) {
  const std::lock_guard lock(mutex_);
  patience_ = patience;
  for (const auto& [host, link] : links_) {
    if (std::ranges::find(hosts, host) != hosts.end()) continue;
    link->is_wanted = false;
    link->retry.set();
    if (link->stream) close(link->stream);
  }
  std::erase_if(links_, [](const auto& named) { return !named.second->is_wanted; });
  for (const std::string& host : hosts) {
    std::shared_ptr<Link>& link = links_[host];
    if (link) continue;
    link = std::make_shared<Link>();
    link->host = host;
    tasks_.spawn(loop_, [this, link] { keep_link(*link); });
  }
}

void Transport::keep_link(Link& link) {
  milliseconds delay = kFirstRetryDelay;
  while (true) {
    const StreamPtr stream = dial(link);
    std::unique_lock lock(mutex_);
    if (!link.is_wanted) return;
    if (stream && stream->generation == generation_) {
      link.stream = stream;
      link.failure.clear();
      lock.unlock();
      owner_.on_link(stream->peer, true);
      run(stream);
      lock.lock();
      link.stream.reset();
      lock.unlock();
      owner_.on_link(stream->peer, false);
      delay = kFirstRetryDelay;
    } else {
      lock.unlock();
    }
    link.retry.take(net::Clock::now() + delay);
    delay = std::min(delay * 2, kMaxRetryDelay);
    lock.lock();
    if (!link.is_wanted) return;
  }
}

// The caller sends one byte once the connection is its own, and gets the other's id.
Transport::StreamPtr Transport::dial(Link& link) {
  const net::Deadline deadline = net::Clock::now() + kConnectTimeout;
  auto stream = std::make_shared<Stream>();
  stream->generation = generation_;
  try {
    const Document command = owner_.greeting().to_command(kStreamCommand);
    stream->socket = net::open_stream(net::Address::parse(link.host), command, deadline);
    stream->socket.write("?", deadline);
    std::array<char, sizeof(ServerId)> id{};
    read_exactly(stream->socket, id, deadline);
    stream->peer = load<ServerId>(id.data());
    if (stream->peer == kNobody) fail(ErrorCode::kProtocolError, "the member gave no id");
    return stream;
  } catch (const Error& error) {
    net::check_interrupt();
    std::unique_lock lock(mutex_);
    const bool is_news = std::exchange(link.failure, error.what()) != error.what();
    lock.unlock();
    if (is_news) log::warning("cannot reach member {}: {}", link.host, error.what());
    if (!is_network_error(error.code())) owner_.on_refusal(error);
    return nullptr;
  }
}

void Transport::accept(net::Socket socket, const Greeting& caller, ServerId self,
                       std::uint64_t generation) {
  auto stream = std::make_shared<Stream>();
  stream->socket = std::move(socket);
  stream->peer = caller.server;
  stream->host = caller.host;
  stream->generation = generation;
  tasks_.spawn(loop_, [this, stream = std::move(stream), self] { serve(stream, self); });
}

void Transport::serve(const StreamPtr& stream, ServerId self) {
  const net::Deadline deadline = net::Clock::now() + kConnectTimeout;
  std::array<char, sizeof(ServerId)> bytes{};
  read_exactly(stream->socket, std::span(bytes).first(1), deadline);
  store(bytes.data(), self);
  stream->socket.write({bytes.data(), bytes.size()}, deadline);

  std::unique_lock lock(mutex_);
  if (stream->generation != generation_) return;
  if (const StreamPtr old = std::exchange(callers_[stream->peer], stream)) close(old);
  // The caller has probably just started, and need not wait for our next attempt.
  const auto link = links_.find(stream->host);
  if (link != links_.end() && !link->second->stream) link->second->retry.set();
  lock.unlock();

  run(stream);

  lock.lock();
  const auto current = callers_.find(stream->peer);
  if (current == callers_.end() || current->second != stream) return;
  callers_.erase(current);
  lock.unlock();
  owner_.on_hang_up(stream->peer);
}

void Transport::run(const StreamPtr& stream) {
  net::run_concurrently(2, [&](std::size_t side) {
    try {
      if (side == 0) {
        read_messages(*stream);
      } else {
        write_messages(*stream);
      }
    } catch (const Error& error) {
      if (!is_network_error(error.code()) && !net::is_interrupted()) {
        log::warning("closing a connection to another member: {}", error.what());
      }
    }
    const std::lock_guard lock(mutex_);
    close(stream);
  });
  // A flush on another thread may be the last to hold the stream.
  stream->socket.detach();
}

void Transport::read_messages(Stream& stream) {
  Buffer buffer;
  buffer.extend(kReadBytes);
  std::size_t filled = 0;
  std::vector<Message> messages;
  const auto deliver = [&] {
    if (messages.empty()) return;
    std::unique_lock lock(mutex_);
    stream.unanswered = 0;
    lock.unlock();
    owner_.on_messages(messages, stream.generation);
    messages.clear();
  };
  while (true) {
    const std::size_t count =
        stream.socket.read_some({buffer.data() + filled, kReadBytes - filled});
    if (count == 0) return;
    std::string_view rest(buffer.data(), filled + count);
    while (rest.size() >= sizeof(std::uint32_t)) {
      const std::size_t size = load<std::uint32_t>(rest.data());
      if (size <= rest.size()) {
        messages.push_back(decode_message(rest.substr(0, size), nullptr));
        rest.remove_prefix(size);
      } else if (size > kReadBytes) {
        deliver();
        const auto on_slow = [&] { owner_.on_partial_message(stream.peer); };
        messages.push_back(read_long_frame(stream.socket, rest, on_slow));
        rest.remove_prefix(rest.size());
      } else {
        break;
      }
      messages.back().peer = stream.peer;
    }
    filled = rest.size();
    std::memmove(buffer.data(), rest.data(), filled);
    deliver();
    net::cooperate();
  }
}

void Transport::write_messages(Stream& stream) {
  std::vector<Message> messages;
  Buffer gathered;
  while (true) {
    std::unique_lock lock(mutex_);
    stream.has_work.wait_for(lock, [&] { return stream.is_closed || stream.needs_writer(); });
    if (stream.is_closed) return;
    stream.is_writing = true;
    messages.swap(stream.queue);
    gathered.swap(stream.unwritten);
    lock.unlock();

    const auto write_gathered = [&] {
      if (!gathered.empty()) stream.socket.write(gathered.view());
      gathered.clear();
    };
    for (const Message& message : messages) {
      encode_head(message, gathered);
      for (const Entry& entry : message.entries) {
        if (entry.payload.size() <= kMaxCopiedBytes) {
          gathered.append(entry.payload);
        } else {
          write_gathered();
          stream.socket.write(entry.payload);
        }
        if (gathered.size() > kMaxGatheredBytes) write_gathered();
      }
    }
    write_gathered();
    messages.clear();
    lock.lock();
    stream.is_writing = false;
  }
}

// Releases the lock while it writes.
void Transport::write_at_once(const StreamPtr& stream, std::unique_lock<std::mutex>& lock) {
  stream->is_writing = true;
  const std::vector<Message> messages = std::exchange(stream->queue, {});
  lock.unlock();
  Buffer bytes;
  for (const Message& message : messages) {
    encode_head(message, bytes);
    for (const Entry& entry : message.entries) bytes.append(entry.payload);
  }
  std::optional<std::size_t> written;
  try {
    written = stream->socket.try_write(bytes.view());
  } catch (const Error& error) {
    log::debug("cannot write to another member: {}", error.what());
  }
  lock.lock();
  if (!written) return close(stream);
  stream->unwritten.append(bytes.view().substr(*written));
  stream->is_writing = false;
}

void Transport::flush() {
  std::unique_lock lock(mutex_);
  while (!unflushed_.empty()) {
    const StreamPtr stream = std::move(unflushed_.back());
    unflushed_.pop_back();
    if (stream->needs_writer() && stream->unwritten.empty() && is_short(stream->queue)) {
      write_at_once(stream, lock);
    }
    if (stream->needs_writer()) stream->has_work.notify_one();
  }
}

// With the mutex held.
void Transport::close(const StreamPtr& stream) {
  if (std::exchange(stream->is_closed, true)) return;
  stream->queue.clear();
  stream->has_work.notify_all();
  loop_.post([weak = std::weak_ptr(stream)] {
    if (const StreamPtr alive = weak.lock()) alive->socket.shut_down();
  });
}

void Transport::reset() {
  const std::lock_guard lock(mutex_);
  ++generation_;
  for (const auto& [host, link] : links_) {
    if (link->stream) close(link->stream);
    link->retry.set();
  }
  for (const auto& [id, stream] : callers_) close(stream);
}

// With the mutex held.
Transport::StreamPtr Transport::route(const Message& message) {
  if (message.is_reply()) {
    const auto caller = callers_.find(message.peer);
    return caller == callers_.end() ? nullptr : caller->second;
  }
  for (const auto& [host, link] : links_) {
    if (!link->stream || link->stream->peer != message.peer) continue;
    Stream& stream = *link->stream;
    // After a partition, TCP's own retries may take minutes to come round.
    if (stream.unanswered++ == 0) stream.unanswered_since = net::Clock::now();
    const bool is_silent = stream.unanswered > kMinUnanswered &&
                           net::Clock::now() - stream.unanswered_since > patience_;
    if (is_silent) close(link->stream);
    return link->stream;
  }
  return nullptr;
}

void Transport::send(std::span<const Message> messages) {
  const std::lock_guard lock(mutex_);
  for (const Message& message : messages) {
    const StreamPtr stream = route(message);
    if (!stream) continue;
    if (stream->queue.size() >= kMaxQueuedMessages) close(stream);
    if (stream->is_closed) continue;
    stream->queue.push_back(message);
    unflushed_.push_back(stream);
  }
}

std::vector<Sighting> Transport::sightings() const {
  const std::lock_guard lock(mutex_);
  std::vector<Sighting> found;
  for (const auto& [host, link] : links_) {
    if (link->stream) found.push_back({host, link->stream->peer});
  }
  return found;
}

std::string Transport::caller_host(ServerId id) const {
  const std::lock_guard lock(mutex_);
  const auto caller = callers_.find(id);
  return caller == callers_.end() ? std::string() : caller->second->host;
}

std::string Transport::last_failure(const std::string& host) const {
  const std::lock_guard lock(mutex_);
  const auto link = links_.find(host);
  return link == links_.end() ? std::string() : link->second->failure;
}

}  // namespace ostraca::replication
