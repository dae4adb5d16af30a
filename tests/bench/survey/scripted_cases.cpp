// The cases of cases.txt, whose head describes their form.
#include <algorithm>
#include <map>
#include <sstream>

#include "proto/fields.h"
#include "proto/json.h"
#include "tests/bench/data.h"
#include "tests/bench/survey/case.h"
#include "tests/support/machine.h"

namespace ostraca::test {
namespace {

constexpr std::int64_t kLeastCalls = 2;
constexpr int kClients = 8;

// What a placeholder such as "?ids 100" is worked out from.
struct Call {
  std::int64_t id(std::int64_t offset = 0) const { return score_of(number + offset, size); }

  const Dataset* data = nullptr;
  std::int64_t size = 0;
  std::int64_t number = 0;
  std::int64_t argument = 0;
};

OwnedValue list_of(std::int64_t count, FunctionRef<void(Builder&, std::int64_t)> push) {
  Builder list;
  for (std::int64_t i = 0; i < count; ++i) push(list, i);
  return OwnedValue(list.finish_array());
}

OwnedValue some_ids(const Call& call) {
  return list_of(call.argument, [&call](Builder& list, std::int64_t i) { list.push(call.id(i)); });
}

OwnedValue next_documents(const Call& call) {
  return list_of(call.argument, [&call](Builder& list, std::int64_t i) {
    list.push(call.data->make(call.number * call.argument + i, call.size));
  });
}

const std::map<std::string_view, OwnedValue (*)(const Call&)> kPlaceholders = {
    {"?id", [](const Call& call) { return OwnedValue(call.id() + call.argument); }},
    {"?key", [](const Call& call) { return OwnedValue(key_of(call.id())); }},
    {"?below", [](const Call& call) { return OwnedValue(Dice(call.number).below(call.argument)); }},
    {"?percent", [](const Call& call) { return OwnedValue(call.size * call.argument / 100); }},
    {"?word", [](const Call& call) { return OwnedValue(Dice(call.number).words(1)); }},
    {"?ids", some_ids},
    {"?documents", next_documents},
};

OwnedValue expand(Value value, Call call) {
  if (value.is_string() && value.as_string().starts_with('?')) {
    std::istringstream words{std::string(value.as_string())};
    std::string name;
    words >> name >> call.argument;
    const auto found = kPlaceholders.find(name);
    if (found == kPlaceholders.end()) fail(ErrorCode::kBadValue, "no placeholder {}", name);
    return found->second(call);
  }
  if (!value.is_document() && !value.is_array()) return OwnedValue(value);
  Builder out;
  for (const Element& part : value.as_document()) out.add(part.name, expand(part.value, call));
  return OwnedValue(Value(value.type(), out.finish_view().bytes()));
}

void load_named_datasets(Bench& bench, Value value) {
  if (value.is_document() || value.is_array()) {
    for (const Element& part : value.as_document()) load_named_datasets(bench, part.value);
  } else if (value.is_string()) {
    if (const Dataset* dataset = find_dataset(value.as_string())) bench.load(*dataset);
  }
}

void add_replies(Answer& answer, const std::vector<Document>& replies) {
  std::int64_t position = 0;
  for (const Document& reply : replies) {
    if (reply.has("writeErrors")) fail(ErrorCode::kOperationFailed, "{}", describe(reply));
    for (const std::string_view name : {"n", "nModified", "value"}) {
      if (reply.has(name)) answer.add(reply[name]);
    }
    const DocumentView rows = reply.has("cursor") ? batch_of(reply) : DocumentView();
    for (const Element& row : reply.has("values") ? reply["values"].as_document() : rows) {
      answer.add(row.value, position++);
    }
  }
}

template <class T>
T choose(Value name, const std::map<std::string_view, T>& choices) {
  if (name.is_missing()) return T{};
  const auto found = name.is_string() ? choices.find(name.as_string()) : choices.end();
  if (found == choices.end()) fail(ErrorCode::kBadValue, "{} is not a choice", describe(name));
  return found->second;
}

class Script {
 public:
  Script(Bench& bench, DocumentView text)
      : bench_(bench),
        text_(text),
        answer_(choose<Answer::Rule>(text["answer"], {{"ordered", Answer::Rule::kOrdered},
                                                      {"sets", Answer::Rule::kSets},
                                                      {"count", Answer::Rule::kCount}})) {}

  Outcome run() {
    prepare();
    const Cost cost = writes() ? write() : read();
    for (const std::vector<Document>& replies : replies_) add_replies(answer_, replies);
    if (text_.has("check")) {
      add_replies(answer_,
                  bench_.client().run_to_end(kBenchDatabase, text_["check"].as_document()));
    } else if (writes()) {
      answer_.add_collection(bench_, kScratch);
    }
    return {cost, answer_.rows(), answer_.digest()};
  }

 private:
  bool writes() const { return text_.has("scratch") || text_.has("check"); }

  void prepare() {
    const Fields fields(text_, "case");
    const DocumentView command = fields.document("run");
    const std::string_view name =
        text_.has("scratch") ? fields.string("scratch") : command.front().value.as_string();
    Call call{.data = find_dataset(name)};
    if (call.data == nullptr) fail(ErrorCode::kBadValue, "no data set {}", name);
    call.size = bench_.size_of(*call.data);
    load_named_datasets(bench_, command);
    if (text_.has("scratch")) {
      const std::int64_t size = fields.integer("size");
      if (size > 0) call.size = bench_.scaled(size, call.data->least_count);
      drop_collection(bench_, kScratch);
      bench_.fill(kScratch, *call.data, size > 0 ? call.size : 0);
    }
    if (text_.has("before")) bench_.client().run(kBenchDatabase, fields.document("before"));
    const std::int64_t calls =
        text_.has("calls") ? bench_.scaled(fields.integer("calls"), kLeastCalls) : 1;
    for (; call.number < calls; ++call.number) commands_.push_back(expand(command, call));
    replies_.resize(commands_.size());
    load_ = {kScratch, static_cast<int>(std::min<std::int64_t>(calls, kClients))};
  }

  void send(Worker& worker, std::int64_t number) {
    replies_[number] =
        worker.client.run_to_end(kBenchDatabase, commands_[number].get().as_document());
  }

  Cost write() {
    return time_writes(bench_, load_, std::ssize(commands_),
                       [this](Worker& worker, std::int64_t number) { send(worker, number); });
  }

  // The best of as many passes as there is time for, and at least two: the first may fill caches.
  Cost read() {
    const auto pass = [this] {
      return bench_.share(load_, std::ssize(commands_),
                          [this](Worker& worker, std::int64_t number) { send(worker, number); });
    };
    wait_for_quiet(bench_);
    const auto start = std::chrono::steady_clock::now();
    Cost best = pass();
    do {
      best = least_of(best, pass());
    } while (seconds_since(start) < bench_.seconds());
    return best;
  }

  Bench& bench_;
  DocumentView text_;
  Answer answer_;
  Load load_;
  std::vector<OwnedValue> commands_;
  std::vector<std::vector<Document>> replies_;
};

// A write may set off a flush or a checkpoint of what earlier cases wrote, so it gets two tries.
Outcome run_script(Bench& bench, DocumentView text) {
  Outcome outcome = Script(bench, text).run();
  if (!text.has("scratch")) return outcome;
  const Outcome again = Script(bench, text).run();
  verify(again.digest == outcome.digest, "the second try's answer");
  outcome.cost = least_of(outcome.cost, again.cost);
  return outcome;
}

// Without comments, and with each indented line joined to the one above.
std::vector<std::string> read_entries(const std::string& path) {
  std::vector<std::string> entries;
  std::istringstream file(read_file(path));
  for (std::string line; std::getline(file, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    if (!line.starts_with(' ') || entries.empty()) entries.emplace_back();
    entries.back() += line;
  }
  return entries;
}

std::string fill_form(std::string form, const std::string& text) {
  std::istringstream parts(text);
  for (std::string part; std::getline(parts, part, '@');) {
    const std::size_t hole = form.find('@');
    if (hole == std::string::npos) fail(ErrorCode::kBadValue, "no @ is left for {}", part);
    form.replace(hole, 1, part);
  }
  return form;
}

}  // namespace

std::vector<Case> scripted_cases(const std::string& path) {
  std::vector<Case> cases;
  std::string family;
  std::string form;
  for (const std::string& entry : read_entries(path)) {
    const std::string name = entry.substr(0, entry.find(' '));
    const std::string rest = entry.substr(name.size());
    if (name.starts_with('[')) {
      family = name.substr(1, name.size() - 2);
      form = rest;
      continue;
    }
    const Document text = parse_json(fill_form(form, rest));
    cases.push_back(
        {.name = fmt::format("{}-{}", family, name),
         .run = [text](Bench& bench) { return run_script(bench, text); },
         .setting = choose<Setting>(
             text["servers"], {{"tls", Setting::kTls}, {"small cache", Setting::kSmallCache}}),
         .script = to_json(text)});
  }
  return cases;
}

}  // namespace ostraca::test
