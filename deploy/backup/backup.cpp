#include <algorithm>
#include <deque>
#include <utility>

#include "deploy/backup/jobs.h"
#include "deploy/backup/progress.h"
#include "deploy/backup/survey.h"
#include "deploy/client/flags.h"
#include "deploy/subcommands.h"
#include "deploy/talk.h"
#include "proto/error.h"
#include "server/commands/snapshot_commands.h"

namespace ostraca::deploy {
namespace {

constexpr int kAttemptsForEachPart = 5;

// A cursor does not outlive its member or its router, but the history is held on every member.
bool is_worth_another_attempt(ErrorCode code) {
  return is_retryable(code) || code == ErrorCode::kCursorNotFound ||
         code == ErrorCode::kFailedToSatisfyReadPreference;
}

// Each worker fills a file of its own, so a collection costs no file and no fsync.
class Copier {
 public:
  Copier(const Uri& uri, std::string folder, Survey& survey)
      : uri_(uri),
        folder_(std::move(folder)),
        time_(survey.time),
        parts_(parts_by_size(survey.contents)),
        jobs_(parts_.size()),
        progress_("copying", survey.contents.count_documents()) {}

  std::vector<FileSummary> run(std::size_t workers) {
    std::deque<BlockWriter> files;
    while (files.size() < std::min(workers, parts_.size())) {
      files.emplace_back(folder_, fmt::format("data-{}.bson.zst", files.size()));
    }
    jobs_.run(workers, [&](std::size_t number) { fill(files[number], number); });
    std::vector<FileSummary> summaries;
    for (BlockWriter& file : files) summaries.push_back(file.close());
    progress_.finish();
    return summaries;
  }

 private:
  void fill(BlockWriter& file, std::size_t number) {
    Client client(uri_);
    while (const std::optional<std::size_t> item = jobs_.take()) {
      const auto [collection, part] = parts_[*item];
      part->file = static_cast<std::int64_t>(number);
      part->extent = copy(client, collection->name, part->shard, file);
    }
  }

  Extent copy(Client& client, const Namespace& name, const std::string& shard, BlockWriter& file) {
    const Document command = SnapshotOf{time_, shard}.read_command(name.collection());
    for (int attempt = 1;; ++attempt) {
      Tally copied;
      try {
        Cursor cursor = client.query(name.database(), command);
        drain(cursor, file, copied);
        return file.end_extent();
      } catch (const Error& error) {
        jobs_.throw_if_failed();
        if (attempt == kAttemptsForEachPart || !is_worth_another_attempt(error.code())) {
          fail(error.code(), "copying {}{}{} failed: {}", name.full(),
               shard.empty() ? "" : " from ", shard, error.what());
        }
      }
      file.abandon_extent();
      progress_.add(-copied);
    }
  }

  void drain(Cursor& cursor, BlockWriter& file, Tally& copied) {
    for (auto batch = cursor.next_batch(); !batch.empty(); batch = cursor.next_batch()) {
      jobs_.throw_if_failed();
      for (const DocumentView document : batch) file.add(document);
      const Tally more = Tally::of(batch);
      copied += more;
      progress_.add(more);
    }
  }

  const Uri& uri_;
  std::string folder_;
  ClusterTime time_;
  std::vector<PartOf> parts_;
  Jobs jobs_;
  Progress progress_;
};

void take_backup(const Uri& uri, const std::string& folder, std::size_t workers) {
  Client client(uri);
  HistoryHold hold(uri);
  Survey state = survey(client, hold);
  Manifest manifest{.source = uri.to_string(), .time = state.time};
  fmt::print("Backing up {} as of {}: {}\n", manifest.source, manifest.describe_time(),
             state.contents.describe());

  create_folder(folder);
  manifest.data = Copier(uri, folder, state).run(workers);
  manifest.contents = state.contents.save(folder);
  manifest.save(folder);
  std::int64_t bytes = manifest.contents.bytes;
  for (const FileSummary& file : manifest.data) bytes += file.bytes;
  fmt::print("The backup is in {}, and takes {}.\n", folder, describe_bytes(bytes));
}

}  // namespace

int run_backup(const Arguments& arguments) {
  const std::size_t workers = count_jobs(arguments);
  const std::string& folder = arguments.operand(1);
  const Uri uri = complete_uri(arguments.operand(0), arguments);
  require_vacant(folder);
  run_in_fiber([&] { take_backup(uri, folder, workers); });
  return 0;
}

}  // namespace ostraca::deploy
