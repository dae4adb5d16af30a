// Operators that cut a string wherever a separator is found: a string or a regular expression.
#include <string>

#include "server/query/expression/operator.h"
#include "server/query/expression/text_search.h"
#include "server/query/expression/utf8.h"

namespace ostraca::query {
namespace {

// Finds the separator from left to right. One that is empty is found between every two characters.
class Cutter {
 public:
  Cutter(std::string_view text, Value separator, Frame& frame)
      : text_(text), separator_(separator), frame_(frame) {
    if (separator.type() == Type::kRegex) regex_ = cached_regex(separator.as_regex());
  }

  // The text between the last separator and the next; empty if there is no next.
  std::optional<std::string_view> next_piece() {
    frame_.tick();
    if (search_from_ > text_.size() || !find()) return std::nullopt;
    const std::string_view match = *groups_.front();
    const std::size_t start = match.data() - text_.data();
    const std::string_view piece = text_.substr(piece_from_, start - piece_from_);
    search_from_ = piece_from_ = start + match.size();
    if (match.empty()) {
      search_from_ += std::max<std::size_t>(utf8::prefix(text_.substr(start), 1).size(), 1);
    }
    return piece;
  }
  // What the groups of the separator that ended that piece captured.
  auto captures() const { return std::span(groups_).subspan(1); }
  std::string_view rest() const { return text_.substr(piece_from_); }

 private:
  bool find() {
    if (regex_) return regex_->find(text_, search_from_, groups_);
    const std::size_t at = find_text(text_, separator_.as_string(), search_from_);
    if (at == std::string_view::npos) return false;
    groups_.assign(1, text_.substr(at, separator_.as_string().size()));
    return true;
  }

  std::string_view text_;
  Value separator_;
  Frame& frame_;
  std::optional<CompiledRegex> regex_;
  CompiledRegex::Groups groups_;
  std::size_t piece_from_ = 0;
  std::size_t search_from_ = 0;
};

void require_separator(const Call& call, Value separator, int code) {
  if (separator.is_string() || separator.type() == Type::kRegex) return;
  call.reject(code, "a string or a regular expression", separator);
}

Value split(const Call& call) {
  const Value input = call.evaluate(0);
  const Value separator = call.evaluate(1);
  if (input.is_nullish() || separator.is_nullish()) return Value::null();
  const std::string_view text = call.string(input, 40085);
  require_separator(call, separator, 40086);
  if (separator.bytes().empty()) {
    fail(ErrorCode{40087}, "$split needs a separator that is not empty");
  }
  Cutter cutter(text, separator, call.frame);
  Builder parts;
  while (const std::optional<std::string_view> piece = cutter.next_piece()) {
    parts.push(*piece);
    for (const auto& capture : cutter.captures()) parts.push(capture.value_or(""));
  }
  return call.frame.keep_array(parts.push(cutter.rest()));
}

constexpr Signature kReplace{
    51751, 51750, {{{"input", 51749}, {"find", 51748}, {"replacement", 51747}}}};

template <bool kAll>
Value replace(const Call& call) {
  const Value input = call.evaluate(0);
  const Value find = call.evaluate(1);
  const Value replacement = call.evaluate(2);
  if (!input.is_nullish()) call.string(input, 10503904);
  if (!find.is_nullish()) require_separator(call, find, 10503903);
  if (!replacement.is_nullish()) call.string(replacement, 10503902);
  if (input.is_nullish() || find.is_nullish() || replacement.is_nullish()) return Value::null();
  Cutter cutter(input.as_string(), find, call.frame);
  std::string result;
  while (const std::optional<std::string_view> piece = cutter.next_piece()) {
    result.append(*piece).append(replacement.as_string());
    call.frame.require_room(result.size());
    if (!kAll) break;
  }
  return call.frame.keep(result.append(cutter.rest()));
}

constexpr Operator kOperators[] = {
    {"$replaceAll", replace<true>, {}, &kReplace},
    {"$replaceOne", replace<false>, {}, &kReplace},
    {"$split", split, {2, 2}},
};

}  // namespace

std::span<const Operator> split_operators() { return kOperators; }

}  // namespace ostraca::query
