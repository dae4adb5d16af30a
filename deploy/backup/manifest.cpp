#include "deploy/backup/manifest.h"

#include <fmt/chrono.h>

#include <filesystem>

#include "proto/error.h"
#include "proto/fields.h"
#include "proto/hex.h"
#include "proto/json.h"
#include "server/version.h"

namespace ostraca::deploy {
namespace {

constexpr std::int32_t kFormat = 1;

std::string manifest_path(const std::string& folder) { return folder + "/manifest.json"; }

Document encode(const FileSummary& file) {
  return {{"name", file.name},
          {"bytes", file.bytes},
          {"documents", file.documents},
          {"sha256", file.sha256}};
}

FileSummary decode_file(DocumentView stored) {
  const Fields fields(stored, "file");
  const std::string_view name = fields.string("name");
  if (name.find('/') != std::string_view::npos) {
    fail(ErrorCode::kBadValue, "it names a file outside the backup");
  }
  return {std::string(name), fields.integer("bytes"), fields.integer("documents"),
          std::string(fields.string("sha256"))};
}

Manifest decode(DocumentView stored) {
  const Fields fields(stored, "manifest");
  if (const std::int64_t format = fields.integer("format"); format != kFormat) {
    fail(ErrorCode::kUnsupportedFormat, "the backup has format {}, and ostraca {} reads format {}",
         format, ostraca_version(), kFormat);
  }
  Manifest manifest{.source = std::string(fields.string("source")),
                    .time = fields.time("clusterTime"),
                    .contents = decode_file(fields.document("contents"))};
  for (const DocumentView file : fields.documents("data")) {
    manifest.data.push_back(decode_file(file));
  }
  return manifest;
}

void require_whole(const std::string& folder, const FileSummary& file) {
  const std::string path = folder + "/" + file.name;
  if (!path_exists(path)) {
    fail(ErrorCode::kNonExistentPath, "the backup is incomplete: {} is missing", path);
  }
  const auto bytes = static_cast<std::int64_t>(std::filesystem::file_size(path));
  if (bytes == file.bytes) return;
  fail_damaged(path, fmt::format("it has {} bytes, and should have {}", bytes, file.bytes));
}

}  // namespace

void Manifest::save(const std::string& folder) const {
  Builder out;
  out.add("format", kFormat).add("ostraca", ostraca_version()).add("source", source);
  out.add("clusterTime", time).add("contents", encode(contents)).open_array("data");
  for (const FileSummary& file : data) out.push(encode(file));
  sync_path(folder);  // No crash may leave a manifest without the files that it names.
  replace_file(manifest_path(folder), to_json(out.close().finish_view()) + "\n");
}

Manifest Manifest::load(const std::string& folder) {
  if (!path_exists(folder)) fail(ErrorCode::kNonExistentPath, "there is no folder {}", folder);
  const std::string path = manifest_path(folder);
  const std::optional<std::string> text = read_file(path);
  if (!text) {
    fail(ErrorCode::kNonExistentPath, "{} is not a finished backup: it has no manifest.json",
         folder);
  }
  Manifest manifest;
  try {
    manifest = decode(parse_json(*text));
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kUnsupportedFormat) throw;
    fail_damaged(path, error.what());
  }
  require_whole(folder, manifest.contents);
  for (const FileSummary& file : manifest.data) require_whole(folder, file);
  return manifest;
}

std::string Manifest::describe_time() const {
  return fmt::format("{:%Y-%m-%d %H:%M:%S} UTC", fmt::gmtime(std::time_t{time.seconds}));
}

void require_vacant(const std::string& folder) {
  if (folder.empty()) fail(ErrorCode::kInvalidOptions, "the name of a folder cannot be empty");
  if (!path_exists(folder)) return;
  if (std::filesystem::is_directory(folder) && std::filesystem::is_empty(folder)) return;
  fail(ErrorCode::kInvalidOptions, "{} is in use; name a folder that is new or empty", folder);
}

void verify_file(const std::string& folder, const FileSummary& file,
                 FunctionRef<void(std::span<const DocumentView>)> visit) {
  const std::string path = folder + "/" + file.name;
  Digest digest(Digest::Kind::kSha256);
  BlockReader reader(path, {0, file.bytes, file.documents}, &digest);
  for (auto block = reader.next(); !block.empty(); block = reader.next()) visit(block);
  if (to_hex(digest.finish()) != file.sha256) fail_damaged(path, "its SHA-256 has changed");
}

}  // namespace ostraca::deploy
