// Change streams that keep resuming on other servers, against the writes that were made.
//
// notes: {_id, slot, mark, version}. The first few are there from the start, and are updated. The
// others are inserted, with their mark as their _id, and deleted, which has minus that as its mark.
#include "tests/faults/checkers/changes.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "proto/fields.h"
#include "tests/faults/workloads/kinds.h"
#include "tests/faults/workloads/recording.h"

namespace ostraca::test {
namespace {

constexpr const char* kDatabase = "changes";
constexpr const char* kCollection = "notes";
constexpr int kSlots = 48;
constexpr int kLasting = 8;
constexpr int kMostChanges = 3;  // In a transaction.
constexpr int kAbortOneIn = 8;
constexpr int kAwaitMillis = 100;
constexpr int kMostBatches = 30;  // From one cursor.

Collection notes(Client& client) { return client.collection(kDatabase, kCollection); }
int slot_of(std::int64_t id) { return static_cast<int>(id * 17 % kSlots); }

Document filter_for(std::int64_t id, Random& random) {
  return {{"_id", id}, {"slot", one_in(random, 4) ? Value() : slot_of(id)}};
}

ChangeEvent parse_event(DocumentView document) {
  const Fields fields(document, "event");
  ChangeEvent event{.document = fields.document("documentKey")["_id"].to_long(),
                    .time = fields.time("clusterTime").bits(),
                    .token = std::string(Fields(fields.document("_id"), "_id").string("_data"))};
  if (fields.string("operationType") == "delete") {
    event.mark = -event.document;
    event.version = 2;
    return event;
  }
  const DocumentView changed =
      fields.has("fullDocument")
          ? fields.document("fullDocument")
          : Fields(fields.document("updateDescription"), "update").document("updatedFields");
  event.mark = changed["mark"].to_long();
  event.version = changed["version"].to_long();
  return event;
}

Document open_command(DocumentView position) {
  return {{"aggregate", kCollection},
          {"pipeline", Array{Document{{"$changeStream", position}}}},
          {"cursor", Document{}}};
}

Document position_after(DocumentView reply) {
  const Fields cursor(Fields(reply, "reply").document("cursor"), "cursor");
  return {{"resumeAfter", cursor.document("postBatchResumeToken")}};
}

// One stream, read through one cursor after another.
class Follower {
 public:
  Follower() = default;
  explicit Follower(Document position) : position_(std::move(position)) {}

  const ChangeStream& stream() const { return stream_; }

  // Reads for a while from any router, or any member of a lone set. Gives false if that server
  // lacks the history, as one does that has copied a checkpoint.
  bool follow(Run& run, Random& random, FunctionRef<bool()> goes_on) {
    const Addresses& addresses = run.addresses();
    const auto& hosts = addresses.sharded() ? addresses.routers : addresses.shards.front().members;
    Client server = connect_to(hosts[below(random, static_cast<int>(hosts.size()))]);
    return !attempt(run, "changes: a cursor", [&] { read(server, random, goes_on); },
                    {ErrorCode::kChangeStreamHistoryLost})
                .failed();
  }

  bool has_seen(std::int64_t mark) const {
    return std::ranges::count(stream_.events, mark, &ChangeEvent::mark) != 0;
  }
  void give_up() { stream_.complete = false; }

 private:
  void read(Client& server, Random& random, FunctionRef<bool()> goes_on) {
    const Session session = server.start_session(false);
    const auto preference = one_in(random, 3) ? ReadPreference::kNearest : ReadPreference::kPrimary;
    const auto send = [&](DocumentView command) {
      return server.run(kDatabase, command, preference, session.options());
    };
    const Document opened = send(open_command(position_));
    take(opened, random);
    const Value cursor = opened["cursor"].as_document()["id"];
    for (int left = below(random, kMostBatches); left > 0 && goes_on(); --left) {
      take(send(Document{{"getMore", cursor},
                         {"collection", kCollection},
                         {"batchSize", one_in(random, 4) ? Value(2) : Value()},
                         {"maxTimeMS", kAwaitMillis}}),
           random);
    }
    send(Document{{"killCursors", kCollection}, {"cursors", Array{cursor}}});
  }

  // A client may resume from its last event as well as from the end of its last batch.
  void take(DocumentView reply, Random& random) {
    position_ = position_after(reply);
    const bool from_event = one_in(random, 2);
    for (const Element& row : batch_of(reply)) {
      const DocumentView event = row.value.as_document();
      stream_.events.push_back(parse_event(event));
      if (from_event) position_ = Document{{"resumeAfter", event["_id"]}};
    }
  }

  Document position_;
  ChangeStream stream_;
};

class Changes final : public Workload {
 public:
  Changes(Run& run, Random& random) : run_(run), random_(random()) {}

  std::vector<Subject> subjects() const override {
    return {{kCollection, {"slot"}, kSlots, {"mark"}}};
  }

  void set_up(Client& client) override {
    for (std::int64_t id = 0; id < kLasting; ++id) {
      notes(client).insert_one(Document{{"_id", id}, {"slot", slot_of(id)}, {"version", 0}});
    }
    followers_.fill(Follower(position_after(client.run(kDatabase, open_command({})))));
  }

  // The last follower starts only after the faults.
  std::vector<Actor> actors() override {
    const Actor writer = std::bind_front(&Changes::write, this);
    const auto following = [this](Follower& follower) {
      return paced(run_, [this, &follower](Client&, Random& random) {
        follower.follow(run_, random, [&] { return run_.pace(random); });
      });
    };
    return {writer, writer, following(followers_[0]), following(followers_[1])};
  }

  void check(Client& client) override {
    const std::int64_t last = write_last(client);
    std::vector<ChangeStream> streams;
    for (Follower& follower : followers_) {
      catch_up(follower, last);
      run_.count("changes: events", std::ssize(follower.stream().events));
      streams.push_back(follower.stream());
    }
    report(run_, "changes", check_changes(writes_.get(), streams));
  }

 private:
  // Each records its mark first, since a write that gets no answer may still take effect.
  void update(Client& client, std::int64_t id, Random& random, DocumentView options,
              MarkedWrite& write) {
    const std::int64_t mark = write.marks.emplace_back(++last_mark_);
    const Document change{{"$set", Document{{"mark", mark}}}, {"$inc", Document{{"version", 1}}}};
    require_count(notes(client).update_one(filter_for(id, random), change, options),
                  "modifiedCount");
  }

  void insert(Client& client, DocumentView options, MarkedWrite& write) {
    const std::int64_t mark = write.marks.emplace_back(++last_mark_);
    notes(client).insert_one(
        Document{{"_id", mark}, {"slot", slot_of(mark)}, {"mark", mark}, {"version", 1}}, options);
  }

  void remove(Client& client, std::int64_t id, Random& random, MarkedWrite& write) {
    write.marks.push_back(-id);
    require_count(notes(client).delete_one(filter_for(id, random)), "deletedCount");
  }

  // Changes no document twice.
  bool change_several(Client& client, Random& random, DocumentView options, MarkedWrite& write) {
    const int first = below(random, kLasting);
    for (int step = below(random, kMostChanges); step >= 0; --step) {
      update(client, (first + step) % kLasting, random, options, write);
    }
    if (one_in(random, 2)) insert(client, options, write);
    return !one_in(random, kAbortOneIn);
  }

  void write(Client& client, Random& random) {
    std::vector<std::int64_t> inserted;
    while (run_.pace(random)) {
      MarkedWrite made;
      if (one_in(random, 3)) {
        made.attempt = transact(run_, client, "changes: a transaction", [&](DocumentView options) {
          return change_several(client, random, options, made);
        });
      } else if (one_in(random, 2)) {
        made.attempt = attempt(run_, "changes: an update",
                               [&] { update(client, below(random, kLasting), random, {}, made); });
      } else if (inserted.empty() || one_in(random, 2)) {
        made.attempt = attempt(run_, "changes: an insert", [&] { insert(client, {}, made); });
        if (made.attempt.done()) inserted.push_back(made.marks.front());
      } else {
        made.attempt = attempt(run_, "changes: a delete",
                               [&] { remove(client, inserted.back(), random, made); });
        inserted.pop_back();
      }
      writes_.add(std::move(made));
    }
  }

  // A transaction commits after every acknowledged write, whatever the shards' clocks say.
  std::int64_t write_last(Client& client) {
    insist("a last write", [&] {
      MarkedWrite made;
      made.attempt = transact(run_, client, "changes: a transaction", [&](DocumentView options) {
        insert(client, options, made);
        return true;
      });
      writes_.add(made);
      return made.attempt.done();
    });
    return last_mark_;
  }

  void catch_up(Follower& follower, std::int64_t last) {
    constexpr int kMostRefusals = 6;
    int refusals = 0;
    insist("a change stream to reach the last write", [&] {
      const auto behind = [&] { return !follower.has_seen(last); };
      if (!follower.follow(run_, random_, behind)) ++refusals;
      return !behind() || refusals == kMostRefusals;
    });
    if (follower.has_seen(last)) return;
    run_.count("changes: a stream lost its history");
    follower.give_up();
  }

  Run& run_;
  Random random_;  // For the check.
  std::atomic<std::int64_t> last_mark_ = kLasting;
  Shared<std::vector<MarkedWrite>> writes_;
  std::array<Follower, 3> followers_;
};

}  // namespace

std::unique_ptr<Workload> make_changes_workload(Run& run, Random& random) {
  return std::make_unique<Changes>(run, random);
}

}  // namespace ostraca::test
