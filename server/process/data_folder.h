#pragma once

#include <string>
#include <string_view>

#include "server/process/files.h"

namespace ostraca {

// A node's --dbpath, held against other processes until this is destroyed or the process dies.
class DataFolder {
 public:
  // Raise it with any change to what lies in the folder that an older program would misread.
  static constexpr int kFormatVersion = 2;

  // Creates the folder if need be. Throws Error: DBPathInUse if it is held, UnsupportedFormat if
  // it has another format version or MongoDB's files, and FileStreamFailed if the disk refuses.
  explicit DataFolder(std::string path);

  const std::string& path() const { return path_; }
  // The path of a folder inside this one, durably created if it is new.
  std::string subfolder(std::string_view name) const;

 private:
  std::string path_;
  Descriptor lock_;
};

}  // namespace ostraca
