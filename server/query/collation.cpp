#include "server/query/collation.h"

#include <unicode/ucol.h>
#include <unicode/ustring.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "proto/error.h"
#include "proto/fields.h"

namespace ostraca::query {
namespace {

// What MongoDB writes into every collation. Dumps carry it in both directions, so it names the
// format of the document, whichever ICU is installed.
constexpr std::string_view kVersion = "57.1";
constexpr std::string_view kSimple = "simple";
constexpr ErrorCode kIncompatibleCollationVersion{161};

struct Choice {
  Value written;
  int setting;
};

constexpr Choice kSwitch[] = {{false, UCOL_OFF}, {true, UCOL_ON}};
constexpr Choice kCaseFirst[] = {
    {"off", UCOL_OFF}, {"upper", UCOL_UPPER_FIRST}, {"lower", UCOL_LOWER_FIRST}};
constexpr Choice kStrength[] = {{1, UCOL_PRIMARY},
                                {2, UCOL_SECONDARY},
                                {3, UCOL_TERTIARY},
                                {4, UCOL_QUATERNARY},
                                {5, UCOL_IDENTICAL}};
constexpr Choice kAlternate[] = {{"non-ignorable", UCOL_NON_IGNORABLE}, {"shifted", UCOL_SHIFTED}};
constexpr Choice kMaxVariable[] = {{"punct", UCOL_REORDER_CODE_PUNCTUATION},
                                   {"space", UCOL_REORDER_CODE_SPACE}};

struct Option {
  std::string_view name;
  std::span<const Choice> choices;
  std::optional<UColAttribute> attribute;  // ICU has functions of their own for maxVariable.
};

// In the order of the full form.
constexpr Option kOptions[] = {
    {"caseLevel", kSwitch, UCOL_CASE_LEVEL},
    {"caseFirst", kCaseFirst, UCOL_CASE_FIRST},
    {"strength", kStrength, UCOL_STRENGTH},
    {"numericOrdering", kSwitch, UCOL_NUMERIC_COLLATION},
    {"alternate", kAlternate, UCOL_ALTERNATE_HANDLING},
    {"maxVariable", kMaxVariable, std::nullopt},
    {"normalization", kSwitch, UCOL_NORMALIZATION_MODE},
    {"backwards", kSwitch, UCOL_FRENCH_COLLATION},
};

// Null if the collation leaves the option to its locale.
const Choice* given_choice(const Fields& fields, const Option& option) {
  Value given = fields[option.name];
  if (given.is_missing() || (given.is_null() && option.name != "backwards")) return nullptr;
  const Type type = option.choices.front().written.type();
  if (type == Type::kInt && given.is_number()) given = Value::narrowest(given.to_long());
  if (type_rank(given.type()) != type_rank(type)) {
    fields.fail_type(option.name, given, type_name(type));
  }
  for (const Choice& choice : option.choices) {
    if (choice.written.identical(given)) return &choice;
  }
  fail(ErrorCode::kBadValue, "The collation's '{}' is not one of the values allowed", option.name);
}

void require_icu(UErrorCode status) {
  if (U_FAILURE(status)) fail(ErrorCode::kOperationFailed, "ICU failed: {}", u_errorName(status));
}

using Handle = std::unique_ptr<UCollator, decltype(&ucol_close)>;

Handle open_locale(const std::string& locale) {
  UErrorCode status = U_ZERO_ERROR;
  Handle handle(ucol_open(locale.c_str(), &status), ucol_close);
  // ICU falls back to the nearest locale that it knows, which would hide a misspelling.
  const char* found = ucol_getLocaleByType(handle.get(), ULOC_VALID_LOCALE, &status);
  if (U_FAILURE(status) || found != locale || locale.empty() || locale == "root") {
    fail(ErrorCode::kBadValue, "Field 'locale' is invalid: there is no collation for '{}'", locale);
  }
  return handle;
}

// Sets the option if it is given, and returns what is then in force.
Value settle(UCollator* collator, const Option& option, const Choice* given) {
  UErrorCode status = U_ZERO_ERROR;
  int setting = 0;
  if (option.attribute) {
    if (given != nullptr) {
      ucol_setAttribute(collator, *option.attribute, UColAttributeValue(given->setting), &status);
    }
    setting = ucol_getAttribute(collator, *option.attribute, &status);
  } else {
    if (given != nullptr) ucol_setMaxVariable(collator, UColReorderCode(given->setting), &status);
    setting = ucol_getMaxVariable(collator);
  }
  require_icu(status);
  const auto choice = std::ranges::find(option.choices, setting, &Choice::setting);
  INVARIANT(choice != option.choices.end());
  return choice->written;
}

void require_consistent(DocumentView full) {
  const int strength = full["strength"].as_int();
  if (full["backwards"].as_bool() && strength == 1) {
    fail(ErrorCode::kBadValue, "'backwards' orders accents, which a 'strength' of 1 ignores");
  }
  if (full["caseFirst"].as_string() != "off" && !full["caseLevel"].as_bool() && strength <= 2) {
    fail(ErrorCode::kBadValue, "'caseFirst' needs 'caseLevel', or a 'strength' above 2");
  }
}

class IcuCollator final : public Collator {
 public:
  IcuCollator(Handle handle, Document spec) : handle_(std::move(handle)), spec_(std::move(spec)) {}

  DocumentView spec() const { return spec_; }

  int compare(std::string_view left, std::string_view right) const override {
    if (left == right) return 0;
    UErrorCode status = U_ZERO_ERROR;
    const int order = ucol_strcollUTF8(handle_.get(), left.data(), length(left), right.data(),
                                       length(right), &status);
    require_icu(status);
    return order;
  }

  std::string sort_key(std::string_view text) const override {
    std::u16string wide(text.size(), u'\0');
    std::int32_t units = 0;
    UErrorCode status = U_ZERO_ERROR;
    u_strFromUTF8WithSub(wide.data(), length(wide), &units, text.data(), length(text), u'\uFFFD',
                         nullptr, &status);
    require_icu(status);
    const auto write = [&](std::string& key) {
      auto* bytes = reinterpret_cast<std::uint8_t*>(key.data());
      return ucol_getSortKey(handle_.get(), wide.data(), units, bytes, length(key));
    };
    std::string key(2 * text.size() + 15, '\0');
    const std::int32_t size = write(key);
    if (size == 0) require_icu(U_INTERNAL_PROGRAM_ERROR);
    if (size > length(key)) {
      key.resize(size);
      write(key);
    }
    key.resize(size - 1);  // Without the terminator.
    return key;
  }

 private:
  static std::int32_t length(const auto& text) { return static_cast<std::int32_t>(text.size()); }

  Handle handle_;
  Document spec_;
};

std::unique_ptr<IcuCollator> make_collator(const Fields& fields) {
  const std::string locale(fields.string("locale"));
  Handle handle = open_locale(locale);
  Builder builder;
  builder.add("locale", locale);
  for (const Option& option : kOptions) {
    builder.add(option.name, settle(handle.get(), option, given_choice(fields, option)));
  }
  Document full = builder.add("version", kVersion).finish();
  require_consistent(full);
  return std::make_unique<IcuCollator>(std::move(handle), std::move(full));
}

// Collators are never freed: there are finitely many, of about a kilobyte each.
class Registry {
 public:
  const Collator* find(DocumentView spec) {
    const std::lock_guard lock(mutex_);
    const auto known = by_spelling_.find(spec.bytes());
    return known == by_spelling_.end() ? nullptr : known->second;
  }

  const Collator* add(DocumentView spec, std::unique_ptr<IcuCollator> made) {
    const std::lock_guard lock(mutex_);
    const std::string_view full = made->spec().bytes();
    const Collator* collator = by_meaning_.try_emplace(full, std::move(made)).first->second.get();
    if (by_spelling_.size() == kMaxSpellings) by_spelling_.clear();
    by_spelling_.emplace(spec.bytes(), collator);
    return collator;
  }

 private:
  static constexpr std::size_t kMaxSpellings = 1024;

  std::mutex mutex_;
  std::map<std::string_view, std::unique_ptr<IcuCollator>> by_meaning_;
  std::map<std::string, const Collator*, std::less<>> by_spelling_;
};

}  // namespace

const Collator* parse_collation(DocumentView spec) {
  if (spec.empty()) return nullptr;
  static Registry& registry = *new Registry;  // Other threads may still be comparing at exit.
  if (const Collator* known = registry.find(spec)) return known;

  const Fields fields(spec, "collation");
  fields.allow_only({"locale", "caseLevel", "caseFirst", "strength", "numericOrdering", "alternate",
                     "maxVariable", "normalization", "backwards", "version"});
  for (const Option& option : kOptions) given_choice(fields, option);
  const std::string_view version = fields.string_or("version", kVersion);
  if (fields.string("locale") == kSimple) return nullptr;
  if (version != kVersion) {
    fail(kIncompatibleCollationVersion, "The only collation version is {}, not {}", kVersion,
         version);
  }
  return registry.add(spec, make_collator(fields));
}

DocumentView collation_spec(const Collator* collator) {
  static const Document simple{{"locale", kSimple}};
  return collator == nullptr ? simple.view() : static_cast<const IcuCollator*>(collator)->spec();
}

}  // namespace ostraca::query
