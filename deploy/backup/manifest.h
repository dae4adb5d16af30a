#pragma once

#include <span>
#include <string>
#include <vector>

#include "deploy/backup/blocks.h"
#include "proto/function_ref.h"

namespace ostraca::deploy {

// manifest.json, which is written last: a folder without one holds no backup.
struct Manifest {
  std::string source;  // The URI, with no login.
  ClusterTime time;
  FileSummary contents;  // See contents.h.
  std::vector<FileSummary> data;

  void save(const std::string& folder) const;
  // Throws if the backup is unfinished, of another format, or lacks a file or a part of one.
  static Manifest load(const std::string& folder);

  std::string describe_time() const;  // In UTC.
};

// Throws unless the folder is empty or does not exist.
void require_vacant(const std::string& folder);

// Reads the whole file, and throws unless it is exactly what was written.
void verify_file(const std::string& folder, const FileSummary& file,
                 FunctionRef<void(std::span<const DocumentView>)> visit);

}  // namespace ostraca::deploy
