#include "deploy/backup/blocks.h"

#include <fcntl.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <utility>

#include "proto/error.h"
#include "proto/hex.h"
#include "proto/limits.h"
#include "proto/validate.h"
#include "server/net/task.h"

namespace ostraca::deploy {
namespace {

// A block ends at either of these. With its last document it must fit in one insert.
constexpr std::size_t kBlockBytes = std::size_t{4} << 20;
constexpr std::int64_t kBlockDocuments = 20'000;
constexpr std::size_t kMaxBlockBytes = kBlockBytes + 2 * kMaxDocumentBytes;
constexpr std::int64_t kReadBytes = std::int64_t{1} << 20;

// The start of the extent: at least a byte, and at most kReadBytes.
void read_piece(const Descriptor& file, const std::string& path, Extent extent, Buffer& into) {
  const auto wanted = static_cast<std::size_t>(std::min(extent.bytes, kReadBytes));
  into.clear();
  const ssize_t count = ::pread(file.get(), into.extend(wanted), wanted, extent.offset);
  if (count < 0) fail_with_errno("read", path);
  into.truncate(static_cast<std::size_t>(count));
  if (count == 0) fail_damaged(path, "it has been cut short");
}

}  // namespace

void fail_damaged(std::string_view path, std::string_view problem) {
  fail(ErrorCode::kChecksumMismatch, "{} is damaged: {}", path, problem);
}

BlockWriter::BlockWriter(const std::string& folder, std::string name)
    : name_(std::move(name)),
      path_(folder + "/" + name_),
      file_(Descriptor::open(path_, O_RDWR | O_CREAT | O_EXCL | O_APPEND)),
      compressor_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_checksumFlag, 1);
}

BlockWriter::~BlockWriter() {
  if (!closed_) ::unlink(path_.c_str());
}

void BlockWriter::add(DocumentView document) {
  block_.append(document.bytes());
  if (++block_documents_ == kBlockDocuments || block_.size() >= kBlockBytes) write_block();
}

void BlockWriter::write_block() {
  net::run_blocking([this] {
    const std::size_t room = ZSTD_compressBound(block_.size());
    compressed_.clear();
    const std::size_t size = ZSTD_compress2(compressor_.get(), compressed_.extend(room), room,
                                            block_.data(), block_.size());
    if (ZSTD_isError(size) != 0) {
      fail(ErrorCode::kOperationFailed, "cannot compress: {}", ZSTD_getErrorName(size));
    }
    compressed_.truncate(size);
    digest_.add(compressed_.view());
    write_all(file_, path_, compressed_.view());
  });
  extent_.bytes += static_cast<std::int64_t>(compressed_.size());
  extent_.documents += std::exchange(block_documents_, 0);
  block_.clear();
}

Extent BlockWriter::end_extent() {
  if (!block_.empty()) write_block();
  ended_documents_ += extent_.documents;
  return std::exchange(extent_, {.offset = extent_.offset + extent_.bytes});
}

void BlockWriter::abandon_extent() {
  block_.clear();
  block_documents_ = 0;
  if (std::exchange(extent_, {.offset = extent_.offset}).bytes == 0) return;
  net::run_blocking([this] {
    if (::ftruncate(file_.get(), extent_.offset) != 0) fail_with_errno("shorten", path_);
    // A digest cannot be wound back.
    digest_ = Digest(Digest::Kind::kSha256);
    for (std::int64_t at = 0; at < extent_.offset; at += std::ssize(compressed_)) {
      read_piece(file_, path_, {at, extent_.offset - at}, compressed_);
      digest_.add(compressed_.view());
    }
  });
}

FileSummary BlockWriter::close() {
  // To the zstd program a file with no block is damaged.
  if (extent_.offset + extent_.bytes == 0) write_block();
  end_extent();
  net::run_blocking([this] {
    if (::fsync(file_.get()) != 0) fail_with_errno("sync", path_);
  });
  closed_ = true;
  return {name_, extent_.offset, ended_documents_, to_hex(digest_.finish())};
}

BlockReader::BlockReader(const std::string& path, Extent extent, Digest* digest)
    : path_(path),
      file_(Descriptor::open(path, O_RDONLY)),
      decompressor_(ZSTD_createDCtx(), ZSTD_freeDCtx),
      rest_(extent),
      digest_(digest) {}

void BlockReader::refill() {
  if (rest_.bytes <= 0) fail_damaged(path_, "a block has no end");
  read_piece(file_, path_, rest_, input_);
  consumed_ = 0;
  rest_.offset += std::ssize(input_);
  rest_.bytes -= std::ssize(input_);
  if (digest_ != nullptr) digest_->add(input_.view());
}

void BlockReader::inflate_block() {
  const std::size_t step = ZSTD_DStreamOutSize();
  block_.clear();
  for (std::size_t expected = 1; expected != 0;) {
    if (consumed_ == input_.size()) refill();
    const std::size_t filled = block_.size();
    if (filled > kMaxBlockBytes) fail_damaged(path_, "a block is too large");
    ZSTD_inBuffer in{input_.data(), input_.size(), consumed_};
    ZSTD_outBuffer out{block_.extend(step), step, 0};
    expected = ZSTD_decompressStream(decompressor_.get(), &out, &in);
    if (ZSTD_isError(expected) != 0) fail_damaged(path_, ZSTD_getErrorName(expected));
    consumed_ = in.pos;
    block_.truncate(filled + out.pos);
  }
  // A file without documents is one empty block, so that it is still a zstd file.
  if (block_.empty() && !is_at_end()) fail_damaged(path_, "a block is empty");
}

std::vector<DocumentView> BlockReader::next() {
  std::vector<DocumentView> documents;
  net::run_blocking([&] {
    if (is_at_end()) return;
    inflate_block();
    try {
      for (std::string_view rest = block_.view(); !rest.empty();) {
        rest.remove_prefix(documents.emplace_back(validate_document(rest)).byte_size());
      }
    } catch (const Error& error) {
      fail_damaged(path_, error.what());
    }
  });
  rest_.documents -= std::ssize(documents);
  if (documents.empty() && rest_.documents != 0) {
    fail_damaged(path_, "it has the wrong number of documents");
  }
  return documents;
}

}  // namespace ostraca::deploy
