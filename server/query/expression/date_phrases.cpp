#include "server/query/expression/date_phrases.h"

#include <algorithm>
#include <string>
#include <vector>

#include "proto/invariant.h"

namespace ostraca::query {
namespace {

struct Placeholder {
  std::string_view name;
  DatePart part;
  std::string_view pattern;
};

constexpr Placeholder kPlaceholders[] = {
    {"y", DatePart::kYear, R"(\d{1,4})"},
    {"yy", DatePart::kYear, R"(\d\d)"},
    {"yyyy", DatePart::kYear, R"(\d{4})"},
    {"+yyyy", DatePart::kYear, R"([+-]\d{4,9})"},
    {"m", DatePart::kMonth, R"(1[0-2]|0?\d)"},
    {"mm", DatePart::kMonth, R"(1[0-2]|0\d)"},
    {"month", DatePart::kMonth,
     "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
     "sep(?:tember|t)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?|(?-i:IX|IV|XI?I?|VI?I?I?|II?I?)"},
    {"d", DatePart::kDay, R"((?:3[01]|[0-2]?\d)(?:st|nd|rd|th)?)"},
    {"dd", DatePart::kDay, R"(3[01]|[0-2]\d)"},
    {"week", DatePart::kIsoWeek, R"(0[1-9]|[1-4]\d|5[0-3])"},
    {"isoday", DatePart::kIsoDay, "[0-7]"},
    {"h", DatePart::kHour, R"(2[0-4]|[01]?\d)"},
    {"hh", DatePart::kHour, R"(2[0-4]|[01]\d)"},
    {"h12", DatePart::kHour, "1[0-2]|0?[1-9]"},
    {"i", DatePart::kMinute, R"([0-5]?\d)"},
    {"ii", DatePart::kMinute, R"([0-5]\d)"},
    {"s", DatePart::kSecond, R"(60|[0-5]?\d)"},
    {"ss", DatePart::kSecond, R"(60|[0-5]\d)"},
    {"fraction", DatePart::kFraction, R"(\d+)"},
    {"meridian", DatePart::kMeridian, R"([ap]\.?m\.?(?= |$))"},
    {"offset", DatePart::kZone,
     R"((?:GMT)?[+-](?:[0-2]\d(?:[0-5]\d[0-5]\d|:[0-5]\d:[0-5]\d)|(?:2[0-4]|[01]?\d)(?::?[0-5]?\d)?))"},
    {"zone", DatePart::kZone, "[a-z]{1,6}"},
    {"epoch", DatePart::kEpochSeconds, R"(-?\d{1,15})"},
    {"number", DatePart::kAmount, R"([+-]? *\d{1,9})"},
    {"ordinal", DatePart::kAmount,
     "last|previous|this|next|first|second|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|"
     "eleventh|twelfth"},
    {"unit", DatePart::kUnit,
     "(?:millisecond|msec|second|sec|minute|min|hour|day|weekday|week|fortnight|month|year)s?|ms"},
    {"weekday", DatePart::kWeekday,
     "(?:sun|mon|tues|wednes|thurs|fri|satur)days?|sun|mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat"},
};

struct Rule {
  PhraseKind kind;
  std::string_view pattern;  // A regular expression, with <placeholders>.
};

using enum PhraseKind;

// Of two that match equally far, the earlier wins. ISO 8601 comes first since it is the usual one.
constexpr Rule kRules[] = {
    {kDateAndTime,
     R"(<yyyy>-<mm>-<dd>[t ]<hh>:<ii>:<ss>(?:\.<fraction>)?(?:<offset>|(?=z$)<zone>)?$)"},
    {kDate, "<y>-<m>-<d>"},
    {kOther, "now"},
    {kToday, "today|midnight"},
    {kYesterday, "yesterday"},
    {kTomorrow, "tomorrow"},
    {kNoon, "noon"},
    {kEpochSeconds, R"(@<epoch>(?:\.<fraction>)?)"},
    {kFirstOfMonth, "first day of"},
    {kLastOfMonth, "last day of"},
    {kWeekdayOfMonth, "<ordinal> +<weekday> +of"},
    {kTime, "<h12>(?:[:.]<ii>(?:[:.]<ss>(?:[:.]<fraction>)?)?)? *<meridian>"},
    {kTime, R"(t?<h>[:.]<i>(?:[:.]<s>(?:\.<fraction>)?)?)"},
    {kTime, "t<h>"},
    {kTime, "t<hh><ii>"},
    {kTimeOrYear, "<hh><ii>"},
    {kTime, "t?<hh><ii><ss>"},
    {kDate, "<m>/<d>(?:/<y>)?"},
    {kDate, "<+yyyy>-<mm>-<dd>"},
    {kDate, "<yyyy>/<mm>/<dd>/"},
    {kDate, "<yyyy>/<m>/<d>"},
    {kDate, "<yyyy>-<m>"},
    {kDate, "<d>[ .-]*<month>[ .-]*<y>"},
    {kDate, "<d>[.-]<m>[.-]<yyyy>"},
    {kDate, R"(<d>\.<m>\.<yy>)"},
    {kDate, "<month>[ .-]*<yyyy>"},
    {kDate, "<yyyy>[ .-]*<month>"},
    {kDate, "<month>[ .-]*<d>(?:[,. ]+<y>?|$)"},
    {kDate, "<d>[ .-]*<month>"},
    {kDate, "<yyyy><mm><dd>"},
    {kDateAndTime, "<yyyy><mm><dd>t?<h>:?<ii>:?<ss>"},
    {kDateAndTime, "<yyyy>:<mm>:<dd> <hh>:<ii>:<ss>"},
    {kDate, "<yyyy>-?W<week>(?:-?<isoday>)?"},
    {kDate, "<month>-<dd>-<y>"},
    {kDate, "<y>-<month>-<dd>"},
    {kDateAndTime, "<d>/<month>/<yyyy>:<hh>:<ii>:<ss> +<offset>"},
    {kOther, "<yyyy>"},
    {kAgo, "ago"},
    {kOther, "<weekday>"},
    {kOther, "<ordinal> +(?:<unit>|<weekday>)"},
    {kDate, "<month>"},
    {kOther, "<offset>"},
    {kOther, R"(\(?<zone>\)?)"},
    {kDateAndTime, "<month>[ .-]*<d>[,. ]+t?<h>[:.]<i>(?:[:.]<s>)?(?: *<meridian>)?"},
    {kOther, "<number> *(?:<unit>|<weekday>)"},
};

struct CompiledRule {
  PhraseKind kind;
  std::vector<DatePart> parts;
  CompiledRegex regex;
};

CompiledRule compile(const Rule& rule) {
  std::string pattern = "^(?:";
  std::vector<DatePart> parts;
  std::string_view rest = rule.pattern;
  for (std::size_t open = rest.find('<'); open != rest.npos; open = rest.find('<')) {
    const std::size_t close = rest.find('>');
    const std::string_view name = rest.substr(open + 1, close - open - 1);
    const auto* const placeholder = std::ranges::find(kPlaceholders, name, &Placeholder::name);
    INVARIANT(placeholder != std::end(kPlaceholders));
    pattern.append(rest.substr(0, open)).append("(").append(placeholder->pattern).append(")");
    parts.push_back(placeholder->part);
    rest.remove_prefix(close + 1);
  }
  return {rule.kind, std::move(parts), CompiledRegex(pattern.append(rest).append(")"), "i")};
}

std::vector<CompiledRule> compile_rules() {
  std::vector<CompiledRule> rules;
  for (const Rule& rule : kRules) rules.push_back(compile(rule));
  return rules;
}

}  // namespace

std::optional<DatePhrase> first_date_phrase(std::string_view text) {
  static const std::vector<CompiledRule> rules = compile_rules();
  std::optional<DatePhrase> longest;
  CompiledRegex::Groups groups;
  for (const CompiledRule& rule : rules) {
    if (!rule.regex.find(text, 0, groups)) continue;
    if (longest && groups.front()->size() <= longest->size()) continue;
    longest = DatePhrase{rule.kind, rule.parts, std::move(groups)};
    groups = {};
    if (longest->size() == text.size()) break;
  }
  return longest;
}

}  // namespace ostraca::query
