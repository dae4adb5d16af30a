#include "server/query/expression/operator.h"
#include "server/query/expression/text_search.h"
#include "server/query/expression/utf8.h"
#include "server/query/regex.h"

namespace ostraca::query {
namespace {

enum Argument : std::uint8_t { kInput, kRegex, kOptions };

constexpr Signature kSignature{51103, 31024, {{{"input", 31022}, {"regex", 31023}, {"options"}}}};

// Empty if the pattern is null.
std::optional<CompiledRegex> compile(const Call& call) {
  const Value regex = call.evaluate(kRegex);
  const Value options = call.evaluate(kOptions);
  Regex parts;
  if (regex.type() == Type::kRegex) {
    parts = regex.as_regex();
  } else if (!regex.is_nullish()) {
    parts.pattern = call.string(regex, 51105);
  }
  if (!options.is_nullish()) {
    const std::string_view flags = call.string(options, 51106);
    if (!parts.flags.empty()) fail(ErrorCode{51107}, "{} was given options twice", call.name);
    parts.flags = flags;
  }
  if (parts.pattern.find('\0') != std::string_view::npos) {
    call.reject(51109, "a pattern without a null byte", regex);
  }
  if (parts.flags.find('\0') != std::string_view::npos) {
    call.reject(51110, "options without a null byte", options);
  }
  if (regex.is_nullish()) return std::nullopt;
  return cached_regex(parts);
}

// The regex is null if it or the input was.
using Search = Value (*)(const CompiledRegex* regex, std::string_view text, Frame& frame);

class RegexNode final : public Node {
 public:
  RegexNode(std::string_view name, Search search, Arguments arguments, const Parser& parser)
      : name_(name), search_(search), arguments_(std::move(arguments)) {
    const NodePtr& options = arguments_[kOptions];
    if (!arguments_[kRegex]->constant() || (options != nullptr && !options->constant())) return;
    Arena arena;
    Frame frame({}, {}, arena, parser.environment().collator, nullptr);
    compiled_ = compile({name_, arguments_, frame});
  }

  Value evaluate(Frame& frame) const override {
    const Call call{name_, arguments_, frame};
    const Value input = call.evaluate(kInput);
    if (!input.is_nullish()) call.string(input, 51104);
    const std::optional<CompiledRegex> fresh = compiled_ ? std::nullopt : compile(call);
    const std::optional<CompiledRegex>& regex = compiled_ ? compiled_ : fresh;
    if (!regex || input.is_nullish()) return search_(nullptr, {}, frame);
    return search_(&*regex, input.as_string(), frame);
  }

  void add_needed_fields(NeededFields& needed) const override {
    for (const NodePtr& argument : arguments_) {
      if (argument != nullptr) argument->add_needed_fields(needed);
    }
  }

 private:
  std::string_view name_;
  Search search_;
  Arguments arguments_;
  std::optional<CompiledRegex> compiled_;  // If the pattern is constant.
};

void write_match(const CompiledRegex::Groups& groups, std::size_t character_index, Builder& out) {
  out.add("match", *groups[0]).add("idx", static_cast<std::int32_t>(character_index));
  out.open_array("captures");
  for (std::size_t group = 1; group < groups.size(); ++group) {
    out.push(groups[group] ? Value(*groups[group]) : Value::null());
  }
  out.close();
}

Value test(const CompiledRegex* regex, std::string_view text, Frame&) {
  return regex != nullptr && regex->matches(text);
}

Value find_first(const CompiledRegex* regex, std::string_view text, Frame& frame) {
  CompiledRegex::Groups groups;
  if (regex == nullptr || !regex->find(text, 0, groups)) return Value::null();
  Builder match;
  write_match(groups, utf8::length(text.substr(0, groups[0]->data() - text.data())), match);
  return frame.keep_document(match);
}

Value find_all(const CompiledRegex* regex, std::string_view text, Frame& frame) {
  Builder matches;
  CompiledRegex::Groups groups;
  std::size_t from = 0;
  std::size_t counted_bytes = 0;
  std::size_t characters = 0;
  while (regex != nullptr && regex->find(text, from, groups)) {
    frame.tick();
    const std::size_t start =
        groups[0]->empty() && text.empty() ? 0 : groups[0]->data() - text.data();
    characters += utf8::length(text.substr(counted_bytes, start - counted_bytes));
    counted_bytes = start;
    write_match(groups, characters, matches.push_document());
    matches.close();
    // An empty match must not be found again.
    from = start + (groups[0]->empty() ? utf8::prefix(text.substr(start), 1) : *groups[0]).size();
    if (from >= text.size()) break;
  }
  return frame.keep_array(matches);
}

template <Search kSearch>
NodePtr parse_search(const Operator& self, Value spec, Parser& parser) {
  return std::make_unique<RegexNode>(self.name, kSearch, parse_named_arguments(self, spec, parser),
                                     parser);
}

constexpr Operator kOperators[] = {
    {.name = "$regexFind", .signature = &kSignature, .parse = parse_search<find_first>},
    {.name = "$regexFindAll", .signature = &kSignature, .parse = parse_search<find_all>},
    {.name = "$regexMatch", .signature = &kSignature, .parse = parse_search<test>},
};

}  // namespace

std::span<const Operator> regex_operators() { return kOperators; }

}  // namespace ostraca::query
