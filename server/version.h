#pragma once

#include <array>
#include <string_view>

namespace ostraca {

// The MongoDB release whose behaviour clients may expect.
inline constexpr std::string_view kCompatibleVersion = "8.2.0";
inline constexpr std::array kCompatibleVersionParts = {8, 2, 0, 0};
inline constexpr std::string_view kFeatureCompatibilityVersion = "8.2";
inline constexpr std::string_view kStorageEngine = "rocksdb";
inline constexpr int kMaxWireVersion = 27;

std::string_view ostraca_version();

}  // namespace ostraca
