#include "shard/replication/checkpoint.h"

#include <fcntl.h>

#include <algorithm>

#include "proto/error.h"
#include "server/net/stream.h"
#include "server/process/damage.h"
#include "shard/replication/disk.h"
#include "shard/storage/file_checksums.h"

namespace ostraca::replication {
namespace {

// Each file is its name and then its data. The base comes last, and marks the copy as whole.
enum class PieceKind : std::uint8_t { kName, kData, kBase };

constexpr std::size_t kHeadBytes = sizeof(std::uint32_t) + sizeof(std::uint64_t);
constexpr std::size_t kPieceBytes = std::size_t{1} << 20U;
// One sync of a whole large file would stall the log's syncs behind it.
constexpr std::uint64_t kSyncBytes = std::uint64_t{16} << 20U;
// Generous, as the sender must flush its state before the first piece.
constexpr auto kPieceTimeout = std::chrono::seconds(60);

// A piece is its size, the checksum of the rest, its kind and its body.
void begin_piece(Buffer& piece, PieceKind kind) {
  piece.clear();
  piece.extend(kHeadBytes);
  piece.put(kind);
}

void send_piece(net::Socket& socket, Buffer& piece) {
  store(piece.data(), static_cast<std::uint32_t>(piece.size()));
  store(piece.data() + sizeof(std::uint32_t), checksum(piece.view().substr(kHeadBytes)));
  socket.write(piece.view(), net::Clock::now() + kPieceTimeout);
  // A receiver that keeps up never makes the write wait, and heartbeats share this loop.
  net::yield();
}

// Returns the file's checksum.
std::uint64_t send_file(net::Socket& socket, const File& file, Buffer& piece) {
  shard::FileChecksum whole;
  const std::uint64_t size = file.size();
  for (std::uint64_t offset = 0; offset < size; offset += kPieceBytes) {
    const std::size_t count = std::min<std::uint64_t>(kPieceBytes, size - offset);
    begin_piece(piece, PieceKind::kData);
    char* const bytes = piece.extend(count);
    net::run_blocking([&] {
      if (const auto damage = find_damage([&] { file.read(offset, {bytes, count}); })) {
        disk::report_damage(disk::Damaged::kStore, *damage);
      }
      whole.add({bytes, count});
    });
    send_piece(socket, piece);
  }
  return whole.value();
}

class Receiver {
 public:
  explicit Receiver(const std::string& directory) : directory_(directory) {}

  // Returns the base after the last piece.
  std::optional<LogBase> take(std::string_view piece) {
    ByteReader in(piece);
    in.get<std::uint32_t>();
    const auto expected = in.get<std::uint64_t>();
    if (checksum(in.rest()) != expected) {
      fail(ErrorCode::kChecksumMismatch, "a piece of a checkpoint was damaged on the way");
    }
    const auto kind = in.get<PieceKind>();
    if (kind == PieceKind::kData && file_) {
      write(in.rest());
      return std::nullopt;
    }
    if (file_) file_->sync();
    if (kind == PieceKind::kBase) {
      sync_path(directory_);
      return LogBase::decode(in.rest());
    }
    if (kind != PieceKind::kName || in.rest().find('/') != std::string_view::npos) {
      fail(ErrorCode::kProtocolError, "malformed piece of a checkpoint");
    }
    file_.emplace(fmt::format("{}/{}", directory_, in.rest()), O_WRONLY | O_CREAT | O_EXCL);
    offset_ = 0;
    return std::nullopt;
  }

 private:
  void write(std::string_view bytes) {
    file_->write(offset_, bytes);
    offset_ += bytes.size();
    if (offset_ % kSyncBytes == 0) file_->sync();
  }

  const std::string& directory_;
  std::optional<File> file_;
  std::uint64_t offset_ = 0;
};

}  // namespace

void send_checkpoint(net::Socket& socket, const std::string& directory, const LogBase& base) {
  Buffer piece;
  const shard::FileChecksums checksums = shard::load_checksums(directory);
  for (const std::string& name : list_folder(directory)) {
    if (name == shard::kChecksumsFile) continue;
    begin_piece(piece, PieceKind::kName);
    piece.append(name);
    send_piece(socket, piece);
    const File file(fmt::format("{}/{}", directory, name), O_RDONLY);
    const std::uint64_t found = send_file(socket, file, piece);
    const auto expected = checksums.find(name);
    if (expected == checksums.end() || expected->second == found) continue;
    disk::report_damage(disk::Damaged::kStore, file.path() + " is not as it was written");
  }
  begin_piece(piece, PieceKind::kBase);
  piece.append(base.encode().view());
  send_piece(socket, piece);
}

LogBase receive_checkpoint(net::Socket& socket, const std::string& directory) {
  net::run_blocking([&] { create_folder(directory); });
  net::FrameReader reader(socket, 2 * kPieceBytes);
  Receiver receiver(directory);
  std::optional<LogBase> base;
  while (!base) {
    const std::string_view piece = reader.next(net::Clock::now() + kPieceTimeout);
    if (piece.empty()) fail(ErrorCode::kHostUnreachable, "the checkpoint was cut short");
    net::run_blocking([&] { base = receiver.take(piece); });
  }
  return *base;
}

}  // namespace ostraca::replication
