#include "server/process/data_folder.h"

#include "proto/error.h"

namespace ostraca {
namespace {

constexpr const char* kMongoDbFiles[] = {"WiredTiger", "storage.bson", "mongod.lock"};

void refuse_mongodb_files(const std::string& folder) {
  for (const char* name : kMongoDbFiles) {
    if (!path_exists(folder + "/" + name)) continue;
    fail(ErrorCode::kUnsupportedFormat,
         "{} holds MongoDB's files, which Ostraca cannot read; use another folder, and bring the "
         "data over with mongodump and mongorestore",
         folder);
  }
}

void check_or_record_format(const std::string& folder) {
  const std::string path = folder + "/ostraca.format";
  const std::string ours = std::to_string(DataFolder::kFormatVersion);
  const std::optional<std::string> contents = read_file(path);
  if (!contents) {
    replace_file(path, ours + "\n");
    return;
  }
  const std::string found = contents->substr(0, contents->find('\n'));
  if (found != ours) {
    fail(ErrorCode::kUnsupportedFormat,
         "{} has data format '{}', and this program reads only format {}; if no other version has "
         "used the folder, {} is damaged",
         folder, found, ours, path);
  }
}

}  // namespace

DataFolder::DataFolder(std::string path) : path_(std::move(path)) {
  create_folder(path_);
  refuse_mongodb_files(path_);
  std::optional<Descriptor> lock = try_lock_file(path_ + "/ostraca.lock");
  if (!lock) {
    fail(ErrorCode::kDBPathInUse, "the data folder {} is in use by another process", path_);
  }
  lock_ = std::move(*lock);
  check_or_record_format(path_);
}

std::string DataFolder::subfolder(std::string_view name) const {
  std::string path = fmt::format("{}/{}", path_, name);
  create_folder(path);
  sync_path(path_);  // A killed process may have created it and got no further.
  return path;
}

}  // namespace ostraca
