#pragma once

// MongoDB's exit codes, which service managers and scripts test.
namespace ostraca {

inline constexpr int kExitClean = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadOptions = 2;
inline constexpr int kExitAbrupt = 14;
inline constexpr int kExitCannotListen = 48;
inline constexpr int kExitIncompatibleData = 62;  // Starting again will not help.
inline constexpr int kExitUncaught = 100;

}  // namespace ostraca
