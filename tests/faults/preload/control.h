#pragma once

#include <atomic>
#include <cstdint>

// What the harness tells the library that it preloads into each server, through a file that both
// map.
namespace ostraca::test {

inline constexpr const char* kControlVariable = "OSTRACA_FAULT_CONTROL";

struct Control {
  std::uint8_t node = 0;  // From 1.
  std::uint16_t relay_port = 0;
  std::atomic<std::int64_t> clock_offset_seconds = 0;
};

// A server's connection goes to the relay instead, from the address 127.NODE.PORT.PORT, which says
// who is calling whom.
struct Call {
  std::uint8_t node = 0;
  std::uint16_t port = 0;

  std::uint32_t address() const { return 127U << 24 | std::uint32_t{node} << 16 | port; }
  static Call from_address(std::uint32_t address) {
    return {static_cast<std::uint8_t>(address >> 16), static_cast<std::uint16_t>(address)};
  }
};

}  // namespace ostraca::test
