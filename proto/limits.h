#pragma once

#include <cstddef>

namespace ostraca {

inline constexpr std::size_t kMaxDocumentBytes = std::size_t{16} << 20;
// A command or a reply may wrap one document of the largest size.
inline constexpr std::size_t kMaxCommandBytes = kMaxDocumentBytes + (std::size_t{16} << 10);
inline constexpr std::size_t kMaxMessageBytes = 48'000'000;
// Bounds every Builder, and so every intermediate result of a query.
inline constexpr std::size_t kMaxBuiltBytes = std::size_t{125} << 20;
inline constexpr std::size_t kMaxWriteBatchSize = 100'000;

// Levels of documents and arrays in a message, and in a stored document. The difference leaves
// room for the reply around it.
inline constexpr int kMaxNesting = 200;
inline constexpr int kMaxStoredNesting = 180;

}  // namespace ostraca
