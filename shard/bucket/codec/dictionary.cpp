#include "shard/bucket/codec/dictionary.h"

#include <zstd.h>

#include <algorithm>
#include <memory>

#include "proto/limits.h"
#include "shard/bucket/codec/distinct.h"
#include "shard/bucket/codec/integers.h"

// The count of entries, their sizes, the compressed size of their bytes or 0, those bytes, and the
// places unless there is only one entry.
namespace ostraca::shard::codec {
namespace {

// Less is left to the store's compression of blocks, and is read without a copy.
constexpr std::size_t kMinCompressedRows = 32;
constexpr std::size_t kMinCompressedBytes = 512;
// What a damaged size can make a reader allocate.
constexpr std::size_t kMaxCompressedBytes = kMaxDocumentBytes;
constexpr int kCompressionLevel = 1;

// Replaces a 0 and the `size` bytes after it, at the end of `out`, if that saves a fifth.
void try_compression(std::size_t size, Buffer& out) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  Buffer compressed;
  const std::size_t limit = size - size / 5;
  const std::size_t written =
      ZSTD_compressCCtx(context.get(), compressed.extend(limit), limit,
                        out.data() + out.size() - size, size, kCompressionLevel);
  if (ZSTD_isError(written) != 0) return;
  out.truncate(out.size() - size - 1);
  put_section(out, {compressed.data(), written});
}

std::string_view get_entries(Reader& in, std::size_t size, Arena& arena) {
  const std::string_view compressed = in.get_section();
  if (compressed.empty()) return in.take(size);
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  require_intact(size <= kMaxCompressedBytes);
  char* const bytes = arena.allocate(size);
  require_intact(ZSTD_decompressDCtx(context.get(), bytes, size, compressed.data(),
                                     compressed.size()) == size);
  return {bytes, size};
}

}  // namespace

void put_dictionary(std::size_t count, FunctionRef<std::string_view(std::size_t)> string_at,
                    Buffer& out) {
  Distinct<std::string_view> entries(count);
  Scratch<std::int64_t> places;
  std::size_t place = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const std::string_view string = string_at(i);
    if (i == 0 || string != entries[place]) place = entries.number(string);
    places[i] = static_cast<std::int64_t>(place);
  }
  Scratch<std::int64_t> sizes;
  for (std::size_t i = 0; i < entries.size(); ++i) sizes[i] = std::ssize(entries[i]);
  put_varint(out, entries.size());
  put_integers({sizes.data(), entries.size()}, out);
  put_varint(out, 0);
  const std::size_t start = out.size();
  for (std::size_t i = 0; i < entries.size(); ++i) out.append(entries[i]);
  const std::size_t size = out.size() - start;
  if (count >= kMinCompressedRows && size >= kMinCompressedBytes && size <= kMaxCompressedBytes) {
    try_compression(size, out);
  }
  if (entries.size() > 1) put_integers({places.data(), count}, out);
}

void get_dictionary(Reader& in, FunctionRef<void(std::string_view)> visit,
                    std::span<std::int64_t> places, Arena& arena) {
  const std::span sizes = places.first(in.get_count(1, places.size()));
  get_indexes(in, kMaxBuiltBytes, sizes);
  std::size_t total = 0;
  for (const std::int64_t size : sizes) total += size;
  Reader entries(get_entries(in, total, arena));
  for (const std::int64_t size : sizes) visit(entries.take(size));
  if (sizes.size() > 1) return get_indexes(in, sizes.size(), places);
  std::ranges::fill(places, 0);
}

}  // namespace ostraca::shard::codec
