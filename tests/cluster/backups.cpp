#include "tests/cluster/backups.h"

#include <algorithm>
#include <map>
#include <vector>

#include "proto/digest.h"
#include "proto/fields.h"
#include "proto/hex.h"
#include "proto/json.h"

namespace ostraca::test {
namespace {

constexpr std::size_t kShownBytes = 200;

std::string succeed(const Flags& flags) {
  const Finished finished = run("ostraca", flags);
  INFO(finished.output);
  REQUIRE(finished.status == 0);
  return finished.output;
}

// With a digest, since JSON does not show every type.
std::string line_for(DocumentView document) {
  const std::string digest = Digest(Digest::Kind::kMd5).add(document.bytes()).finish();
  return fmt::format("  {} {}\n", to_json(document).substr(0, kShownBytes), to_hex(digest));
}

std::string lines_for(const std::vector<Document>& documents, bool keep_order = false) {
  std::vector<std::string> lines;
  for (const Document& document : documents) lines.push_back(line_for(document));
  if (!keep_order) std::ranges::sort(lines);
  std::string text;
  for (const std::string& line : lines) text += line;
  return text;
}

// Sharding spells out the simple collation of the index that it makes, and createIndexes does not.
std::vector<Document> list_indexes(Client& client, const std::string& database,
                                   const std::string& name) {
  const Document simple{{"locale", "simple"}};
  std::vector<Document> indexes = client.drain(database, Document{{"listIndexes", name}});
  for (Document& index : indexes) {
    Builder kept;
    for (const auto& [field, value] : index) {
      if (!value.identical(simple)) kept.add(field, value);
    }
    index = kept.finish();
  }
  return indexes;
}

std::string describe_collection(Client& client, const std::string& database, DocumentView listed,
                                bool natural_order) {
  const std::string name(Fields(listed, "listed").string("name"));
  const bool is_collection = listed["type"].identical("collection");
  std::string text = fmt::format("{}.{}\n", database, name);
  text += line_for(listed["options"].as_document());
  if (!listed["type"].identical("view")) {
    text += lines_for(list_indexes(client, database, name));
  }
  return text + lines_for(client.collection(database, name).find(), natural_order && is_collection);
}

}  // namespace

ClusterTime Backup::time() const {
  return Fields(parse_json(read_file(folder() + "/manifest.json")), "manifest").time("clusterTime");
}

std::string Backup::take(const std::string& uri, Flags flags) const {
  flags.insert(flags.begin(), {"backup", uri, folder()});
  return succeed(flags);
}

std::string Backup::restore_to(const std::string& uri, Flags flags) const {
  flags.insert(flags.begin(), {"restore", folder(), "--to", uri});
  return succeed(flags);
}

void Backup::begin(const std::string& uri, const Server& server, const std::string& gate) {
  gated_ = &server;
  set_fail_point(server, "failCommand",
                 fmt::format(R"({{"mode": "alwaysOn", "data": {{"failCommands": ["readSnapshot"],
                                  "namespace": "{}", "errorCode": 91}}}})",
                             gate));
  process_.emplace(Flags{program_path("ostraca"), "backup", uri, folder(), "--jobs", "1"},
                   parent_.path() + "/output");
  poll_until("the backup to choose its time", [this] {
    return !process_->running() || process_->log().find("Backing up") != std::string::npos;
  });
  INFO(process_->log());
  REQUIRE(process_->running());
}

Finished Backup::finish() {
  thrown_code([this] { set_fail_point(*gated_, "failCommand", R"({"mode": "off"})"); });
  const int status = process_->wait();
  return {status, process_->log()};
}

void run_all(Client& client, const std::string& database,
             std::initializer_list<std::string_view> commands) {
  for (const std::string_view command : commands) {
    INFO(command);
    REQUIRE(reply_code(client.run(database, parse_json(command))) == ErrorCode::kOk);
  }
}

std::string describe_data(Client client, bool natural_order) {
  std::map<std::string, std::string> by_name;
  const Document reply = client.admin(Document{{"listDatabases", 1}});
  for (const DocumentView entry : Fields(reply, "listDatabases").documents("databases")) {
    const std::string database(Fields(entry, "database").string("name"));
    if (database == "config" || database == "local") continue;
    for (const Document& listed : client.drain(database, Document{{"listCollections", 1}})) {
      const std::string_view name = listed["name"].as_string();
      if (name.starts_with("system.") && name != "system.js") continue;
      by_name[database + "." + std::string(name)] =
          describe_collection(client, database, listed, natural_order);
    }
  }
  std::string text;
  for (const auto& [name, description] : by_name) text += description;
  return text;
}

std::string describe_placement(Client router, std::optional<ClusterTime> time) {
  constexpr std::pair<std::string_view, std::string_view> kPipelines[] = {
      {"shards", R"([{"$project": {"tags": 1}}])"},
      {"databases", R"([{"$project": {"primary": 1}}])"},
      {"collections", R"([{"$lookup": {"from": "chunks", "localField": "uuid", "as": "chunk",
                                       "foreignField": "uuid"}}, {"$unwind": "$chunk"},
          {"$project": {"key": "$key", "min": "$chunk.min", "max": "$chunk.max",
                        "shard": "$chunk.shard", "unique": "$unique", "noBalance": "$noBalance",
                        "unsplittable": "$unsplittable", "size": "$maxChunkSizeBytes"}}])"},
      {"tags", R"([{"$project": {"_id": 0}}])"},
      {"settings", R"([{"$unset": ["updateOpTime", "updateWallClockTime"]}])"},
  };
  std::string text;
  for (const auto& [table, pipeline] : kPipelines) {
    Builder command;
    command.add_all(parse_json(
        fmt::format(R"({{"aggregate": "{}", "pipeline": {}, "cursor": {{}}}})", table, pipeline)));
    if (time) command.add("readConcern", Document{{"level", "snapshot"}, {"atClusterTime", *time}});
    text += fmt::format("{}\n{}", table, lines_for(router.drain("config", command.finish_view())));
  }
  return text;
}

}  // namespace ostraca::test
