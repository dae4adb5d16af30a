#include "proto/scalars.h"

#include <pthread.h>
#include <sys/random.h>

#include <atomic>
#include <cerrno>
#include <ctime>

#include "proto/bytes.h"
#include "proto/hex.h"
#include "proto/invariant.h"

namespace ostraca {
namespace {

// The kernel never cuts short a request of up to 256 bytes.
constexpr std::size_t kBufferedRandomWords = 32;

thread_local std::uint64_t random_words[kBufferedRandomWords];
thread_local std::size_t random_words_left = 0;

void refill_random_words() {
  // A forked child must not repeat its parent's bits. Only the forking thread lives on in it.
  static const int registered = pthread_atfork(nullptr, nullptr, [] { random_words_left = 0; });
  INVARIANT(registered == 0);
  while (getrandom(random_words, sizeof random_words, 0) < 0) INVARIANT(errno == EINTR);
  random_words_left = kBufferedRandomWords;
}

}  // namespace

std::uint64_t random_bits() {
  if (random_words_left == 0) refill_random_words();
  return random_words[--random_words_left];
}

Date Date::now() {
  timespec time{};
  clock_gettime(CLOCK_REALTIME, &time);
  return {time.tv_sec * 1000 + time.tv_nsec / 1'000'000};
}

// Four bytes of seconds, five that name the process, and three of a counter.
ObjectId ObjectId::generate() {
  static const std::uint64_t process = random_bits() << 24;
  static std::atomic<std::uint32_t> counter = static_cast<std::uint32_t>(random_bits());
  const std::uint32_t count = counter.fetch_add(1, std::memory_order_relaxed) & 0xFF'FFFF;
  ObjectId id;
  store(id.bytes.data(), big_endian(static_cast<std::uint32_t>(std::time(nullptr))));
  store(id.bytes.data() + 4, big_endian(process | count));
  return id;
}

std::optional<ObjectId> ObjectId::parse(std::string_view hex) {
  ObjectId id;
  if (hex.size() != 2 * id.bytes.size()) return std::nullopt;
  const std::optional<std::string> bytes = from_hex(hex);
  if (!bytes) return std::nullopt;
  bytes->copy(id.bytes.data(), id.bytes.size());
  return id;
}

std::string ObjectId::to_string() const { return to_hex({bytes.data(), bytes.size()}); }

Uuid Uuid::generate() {
  Uuid id;
  store(id.bytes.data(), random_bits());
  store(id.bytes.data() + 8, random_bits());
  id.bytes[6] = static_cast<char>((id.bytes[6] & 0x0F) | 0x40);  // Version 4.
  id.bytes[8] = static_cast<char>((id.bytes[8] & 0x3F) | 0x80);  // The variant of RFC 4122.
  return id;
}

std::string Uuid::to_string() const {
  std::string text = to_hex({bytes.data(), bytes.size()});
  for (const std::size_t dash : {8, 13, 18, 23}) text.insert(dash, 1, '-');
  return text;
}

}  // namespace ostraca
