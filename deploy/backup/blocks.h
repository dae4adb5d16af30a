#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "proto/digest.h"
#include "proto/document.h"
#include "server/process/files.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

// A backup's files are BSON documents end to end, in blocks of a few megabytes. Each block is one
// zstd frame, so `zstd -d` reads them. The work is done off the loop, so fibers use many cores.
namespace ostraca::deploy {

// What the manifest says of a file.
struct FileSummary {
  std::string name;
  std::int64_t bytes = 0;
  std::int64_t documents = 0;
  std::string sha256;  // In hexadecimal.
};

// Whole blocks of one file.
struct Extent {
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
  std::int64_t documents = 0;
};

class BlockWriter {
 public:
  BlockWriter(const std::string& folder, std::string name);  // The file must be new.
  BlockWriter(const BlockWriter&) = delete;
  ~BlockWriter();  // Removes the file unless it has been closed.

  void add(DocumentView document);
  // Both concern what has been added since the last call of either.
  Extent end_extent();
  void abandon_extent();

  FileSummary close();  // Makes the file durable.

 private:
  void write_block();

  std::string name_;
  std::string path_;
  Descriptor file_;
  std::unique_ptr<ZSTD_CCtx_s, std::size_t (*)(ZSTD_CCtx_s*)> compressor_;
  Digest digest_{Digest::Kind::kSha256};
  Buffer block_;
  Buffer compressed_;
  std::int64_t block_documents_ = 0;
  std::int64_t ended_documents_ = 0;
  Extent extent_;
  bool closed_ = false;
};

// Trusts nothing in the file: damage throws Error(ChecksumMismatch), and takes bounded memory.
class BlockReader {
 public:
  // `digest`, if not null, gets the bytes as they are read.
  BlockReader(const std::string& path, Extent extent, Digest* digest = nullptr);

  // The documents of the next block, valid until the next call. Empty at the extent's end.
  std::vector<DocumentView> next();

 private:
  void inflate_block();
  bool is_at_end() const { return rest_.bytes == 0 && consumed_ == input_.size(); }
  void refill();

  std::string path_;
  Descriptor file_;
  std::unique_ptr<ZSTD_DCtx_s, std::size_t (*)(ZSTD_DCtx_s*)> decompressor_;
  Extent rest_;  // What has yet to be read from the file, and to be given out.
  Digest* digest_;
  Buffer input_;
  std::size_t consumed_ = 0;
  Buffer block_;
};

[[noreturn]] void fail_damaged(std::string_view path, std::string_view problem);

}  // namespace ostraca::deploy
