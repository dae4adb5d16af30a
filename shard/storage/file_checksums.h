#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace ostraca::shard {

// The XXH3 of a file, taken piece by piece.
class FileChecksum {
 public:
  FileChecksum();

  void add(std::string_view bytes);
  std::uint64_t value() const;

 private:
  std::shared_ptr<XXH3_state_s> state_;
};

// A checkpoint's folder lists, by name, what its files' checksums were when they were first
// written. So whoever copies them can tell that it spreads no damage.
using FileChecksums = std::map<std::string, std::uint64_t>;
inline constexpr std::string_view kChecksumsFile = "checksums";

void save_checksums(const std::string& folder, const FileChecksums& checksums);
FileChecksums load_checksums(const std::string& folder);  // Empty if there is no list.

}  // namespace ostraca::shard
