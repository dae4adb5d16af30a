#pragma once

#include <memory>

#include "proto/arena.h"
#include "server/query/update/update.h"

namespace ostraca::query {

// One run of an update over one document.
struct Application {
  DocumentView original;
  const UpdateContext& context;
  bool inserting = false;
  bool rewrote = false;  // Something was written that counts as a change, even if it is the same.
  // Where a modifier keeps its result until the next one runs.
  Arena arena;
  Document built;
};

// What one update operator does to one field. Immutable.
class Modifier {
 public:
  // What it does where its field is not there.
  enum class Absence : std::uint8_t {
    kCreate,
    kSkip,    // But it is an error if the path runs into a value that cannot hold the field.
    kIgnore,  // Not even that is.
  };

  explicit Modifier(Absence absence) : absence_(absence) {}
  virtual ~Modifier() = default;

  Absence absence() const { return absence_; }
  virtual bool needs_time() const { return false; }
  // Whether it never does more to an array than add to its end.
  virtual bool only_appends() const { return false; }
  // Whether it does that without looking at the elements that are there.
  virtual bool appends_blindly() const { return false; }
  // Whether its result counts as a change even where it equals what was there.
  virtual bool always_rewrites() const { return false; }
  // Whether it leaves the field alone, whatever is there, unless the document is being inserted.
  virtual bool only_inserts() const { return false; }
  // If false, the field is left alone, whatever is there.
  virtual bool applies(const Application& application) const {
    return application.inserting || !only_inserts();
  }
  // The new value, or a missing one to remove the field. `current` is missing only for kCreate.
  virtual Value apply(Value current, const FieldPath& path, Application& application) const = 0;

 private:
  Absence absence_;
};

using ModifierPtr = std::unique_ptr<const Modifier>;

// Each parses one field of an operator's document: {$inc: {path: operand}}.
struct ModifierSpec {
  std::string_view path;
  Value operand;
  const Environment& environment;
};

ModifierPtr parse_set(const ModifierSpec& spec);
ModifierPtr parse_set_on_insert(const ModifierSpec& spec);
ModifierPtr parse_unset(const ModifierSpec& spec);
ModifierPtr parse_inc(const ModifierSpec& spec);
ModifierPtr parse_mul(const ModifierSpec& spec);
ModifierPtr parse_min(const ModifierSpec& spec);
ModifierPtr parse_max(const ModifierSpec& spec);
ModifierPtr parse_bit(const ModifierSpec& spec);
ModifierPtr parse_current_date(const ModifierSpec& spec);
// The half of $rename that writes the new field; an $unset removes the old one.
ModifierPtr parse_rename(const ModifierSpec& spec);

ModifierPtr parse_push(const ModifierSpec& spec);
ModifierPtr parse_add_to_set(const ModifierSpec& spec);
ModifierPtr parse_pop(const ModifierSpec& spec);
ModifierPtr parse_pull(const ModifierSpec& spec);
ModifierPtr parse_pull_all(const ModifierSpec& spec);

}  // namespace ostraca::query
