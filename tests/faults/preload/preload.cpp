// Preloaded into an unchanged server: sends its connections through the harness's relay, and shifts
// its wall clock.
#include <dlfcn.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>

#include "tests/faults/preload/control.h"

namespace {

using ostraca::test::Call;
using ostraca::test::Control;

const Control* control = nullptr;
int (*real_clock_gettime)(clockid_t, timespec*) = nullptr;

[[gnu::constructor]] void map_control() {
  const char* path = std::getenv(ostraca::test::kControlVariable);
  const int file = path == nullptr ? -1 : open(path, O_RDONLY | O_CLOEXEC);
  void* mapped = mmap(nullptr, sizeof(Control), PROT_READ, MAP_SHARED, file, 0);
  if (mapped == MAP_FAILED) std::abort();
  close(file);
  real_clock_gettime =
      reinterpret_cast<decltype(real_clock_gettime)>(dlsym(RTLD_NEXT, "clock_gettime"));
  control = static_cast<const Control*>(mapped);
}

sockaddr_in endpoint(std::uint32_t address, std::uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(address)}};
}

}  // namespace

extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  // The allocator asks for the time before any constructor has run.
  if (control == nullptr) return static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  const int result = real_clock_gettime(clock, time);
  if (clock == CLOCK_REALTIME) time->tv_sec += control->clock_offset_seconds;
  return result;
}

extern "C" int connect(int socket, const sockaddr* to, socklen_t size) {
  if (to->sa_family != AF_INET) return static_cast<int>(syscall(SYS_connect, socket, to, size));
  const Call call{control->node, ntohs(reinterpret_cast<const sockaddr_in*>(to)->sin_port)};
  const sockaddr_in from = endpoint(call.address(), 0);
  const sockaddr_in relay = endpoint(INADDR_LOOPBACK, control->relay_port);
  if (bind(socket, reinterpret_cast<const sockaddr*>(&from), sizeof from) != 0) return -1;
  return static_cast<int>(syscall(SYS_connect, socket, &relay, sizeof relay));
}
