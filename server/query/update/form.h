#pragma once

#include "server/query/update/update.h"

namespace ostraca::query {

// One of the three ways to write an update. The defaults suit those that make a whole document.
class Update::Form {
 public:
  enum class Purpose : std::uint8_t { kUpdate, kInsert };

  virtual ~Form() = default;

  virtual bool is_replacement() const { return false; }
  virtual bool needs_position() const { return false; }
  virtual bool needs_time() const { return false; }
  virtual bool may_change(const FieldPath& path) const { return path.front() != "_id"; }
  virtual bool reads_array(std::string_view /*dotted_path*/) const { return true; }
  // Fills the empty `out` and finishes it. `changed` is set only for a result that counts as a
  // change whatever its bytes.
  virtual Result write(DocumentView document, const UpdateContext& context, Purpose purpose,
                       Builder& out) const = 0;
};

// {$set: {...}, $inc: {...}}
std::shared_ptr<const Update::Form> parse_operator_update(DocumentView update,
                                                          DocumentView array_filters,
                                                          const Environment& environment);

}  // namespace ostraca::query
