#include <algorithm>
#include <utility>

#include "proto/error.h"
#include "proto/json.h"
#include "server/query/stable_sort.h"
#include "server/query/update/edits.h"
#include "server/query/update/path_tree.h"

namespace ostraca::query {
namespace {

// The most nulls that setting an element past the end of an array may add.
constexpr std::size_t kMaxPadding = 1'500'000;

// Unlike a filter, an update reads "01" as a position.
std::optional<std::size_t> position_named(std::string_view name) {
  if (name.find_first_not_of("0123456789") != std::string_view::npos) return std::nullopt;
  while (name.size() > 1 && name[0] == '0') name.remove_prefix(1);
  constexpr std::size_t kMaxDigits = 19;
  if (name.size() > kMaxDigits) return std::nullopt;
  const int position = parse_position(name);
  return position == kNoPosition ? SIZE_MAX : static_cast<std::size_t>(position);
}

// Writes the new document in one pass over the old one. `depth` is the index, in the changes'
// paths, of the children of the node that is passed with it.
class Rewriter {
 public:
  Rewriter(Application& application, Builder& out, EditWriter* edits)
      : application_(application), out_(out), edits_(edits) {}

  void rewrite_fields(const PathNode& node, DocumentView document, std::size_t depth) {
    // A flag for each child. A string holds a few without allocating.
    std::string seen(node.children.size(), '\0');
    const char* untouched = document.data() + sizeof(std::uint32_t);
    for (DocumentView::Iterator at = document.begin(); at != document.end(); ++at) {
      const PathNode* child = node.child(at->name);
      if (child == nullptr || std::exchange(seen[child - node.children.data()], '\1') != '\0') {
        continue;
      }
      out_.add_raw({untouched, at.raw().data()});
      untouched = at.raw().data() + at.raw().size();
      rewrite_field(*child, at->value, depth);
    }
    out_.add_raw({untouched, document.data() + document.byte_size() - 1});
    for (std::size_t index = 0; index < seen.size(); ++index) {
      const PathNode& child = node.children[index];
      if (seen[index] == '\0' && creates(child, depth + 1)) rewrite_field(child, Value(), depth);
    }
  }

 private:
  void rewrite_field(const PathNode& child, Value current, std::size_t depth) {
    const bool written = rewrite_and_note(child, {child.name, current}, depth + 1, false);
    if (depth == 0 && written && child.name.starts_with('$') && !application_.inserting &&
        (child.is_leaf() || current.is_missing())) {
      fail_reserved_name(child.name);
    }
  }

  // As rewrite(). An element that comes or goes is one edit, whatever happens inside it.
  bool rewrite_and_note(const PathNode& node, const Element& element, std::size_t depth,
                        bool is_position) {
    EditWriter* const edits = edits_;
    if (edits == nullptr) return rewrite(node, element, depth);
    const std::size_t offset = out_.byte_size();
    const std::size_t mark = edits->enter(element.name, is_position);
    const bool is_new = element.value.is_missing();
    if (is_new) edits_ = nullptr;
    const bool written = rewrite(node, element, depth);
    edits_ = edits;
    if (written ? is_new : is_position) {
      edits->set(offset);
    } else if (!written && !is_position && !is_new) {
      edits->remove();
    }
    edits->leave(mark);
    return written;
  }

  // Just before the result is written.
  void note_new_value(const Element& element, Value result, const Change& change) {
    const Modifier& modifier = *change.modifier;
    if (modifier.always_rewrites()) application_.rewrote = true;
    if (edits_ == nullptr || result.is_missing()) return;
    if (result.identical(element.value) && !modifier.always_rewrites()) return;
    if (!modifier.only_appends() || !has_elements(element.value, change.path)) {
      return edits_->set(out_.byte_size());
    }
    const std::size_t value_offset = out_.byte_size() + sizeof(Type) + element.name.size() + 1;
    edits_->append(element.value.as_document(), result.as_document(), value_offset);
  }

  bool has_elements(Value array, const FieldPath& path) const {
    return array.is_array() &&
           (!array.as_document().empty() || application_.context.omitted_elements(path) != 0);
  }

  // Adds the element in its new form and returns true, unless it is to be removed. If its value is
  // missing, creates() must hold.
  bool rewrite(const PathNode& node, const Element& element, std::size_t depth) {
    const auto [name, current] = element;
    if (node.is_leaf()) {
      const auto& [path, modifier] = *node.change;
      const bool applies = modifier->applies(application_);
      const Value result = applies ? modifier->apply(current, path, application_) : current;
      if (applies) note_new_value(element, result, *node.change);
      out_.add(name, result);
      return !result.is_missing();
    }
    if (node.filters_elements()) {
      rewrite_filtered(node, element, depth);
    } else if (node.child(kMatchedElement) != nullptr) {
      rewrite(with_matched_position(node), element, depth);
    } else if (current.is_array()) {
      rewrite_elements(node, element, depth);
    } else if (current.is_document() || current.is_missing()) {
      out_.open_document(name);
      rewrite_fields(node, current.is_missing() ? DocumentView() : current.as_document(), depth);
      out_.close();
    } else {
      for (const PathNode& child : node.children) require_harmless(child, current, depth);
      out_.add(name, current);
    }
    return true;
  }

  // Removing an element leaves null, so that the later ones keep their positions.
  void rewrite_element(const PathNode& node, const Element& element, std::size_t depth) {
    if (rewrite_and_note(node, element, depth + 1, true)) return;
    out_.add(element.name, Value::null());
    application_.rewrote = true;
  }

  struct Slot {
    std::size_t position;
    const PathNode* node;
  };

  std::vector<Slot> slots_in(const PathNode& node, Value array, std::size_t depth) {
    std::vector<Slot> slots;
    for (const PathNode& child : node.children) {
      if (const std::optional<std::size_t> position = position_named(child.name)) {
        slots.push_back({*position, &child});
      } else {
        require_harmless(child, array, depth);
      }
    }
    stable_sort_by(slots, [](Slot left, Slot right) { return left.position <=> right.position; });
    const auto twin = std::adjacent_find(slots.begin(), slots.end(), [](Slot left, Slot right) {
      return left.position == right.position && left.position != SIZE_MAX;
    });
    if (twin != slots.end()) {
      fail(ErrorCode::kConflictingUpdateOperators, "'{}' and '{}' name the same array element",
           twin[0].node->change->path.dotted(), twin[1].node->change->path.dotted());
    }
    return slots;
  }

  void rewrite_elements(const PathNode& node, const Element& array, std::size_t depth) {
    const std::vector<Slot> slots = slots_in(node, array.value, depth);
    const DocumentView elements = array.value.as_document();
    out_.open_array(array.name);
    auto slot = slots.begin();
    std::size_t size = 0;
    const char* untouched = elements.data() + sizeof(std::uint32_t);
    for (auto at = elements.begin(); at != elements.end() && slot != slots.end(); ++at) {
      if (size++ != slot->position) continue;
      out_.add_raw({untouched, at.raw().data()});
      untouched = at.raw().data() + at.raw().size();
      rewrite_element(*(slot++)->node, *at, depth);
    }
    out_.add_raw({untouched, elements.data() + elements.byte_size() - 1});
    for (; slot != slots.end(); ++slot) {
      if (!creates(*slot->node, depth + 1)) continue;
      if (slot->position - size > kMaxPadding) {
        fail(ErrorCode::kCannotBackfillArray, "can't backfill more than {} elements", kMaxPadding);
      }
      while (size < slot->position) out_.add(std::to_string(size++), Value::null());
      rewrite_element(*slot->node, {std::to_string(size++), Value()}, depth);
    }
    out_.close();
  }

  void rewrite_filtered(const PathNode& node, const Element& array, std::size_t depth) {
    if (!array.value.is_array()) {
      fail(ErrorCode::kBadValue, "Cannot apply array updates to non-array element {}: {}",
           array.name, describe(array.value));
    }
    out_.open_array(array.name);
    for (const Element& element : array.value.as_document()) {
      const PathNode* chosen = nullptr;
      std::optional<PathNode> merged;
      for (const PathNode& child : node.children) {
        if (child.condition != nullptr && !matches_field(*child.condition, element.value)) continue;
        if (chosen == nullptr) {
          chosen = &child;
          continue;
        }
        if (!merged) chosen = &merged.emplace(*chosen);
        merge_nodes(*merged, child);
      }
      if (chosen == nullptr) {
        out_.add(element.name, element.value);
      } else {
        rewrite_element(*chosen, element, depth);
      }
    }
    out_.close();
  }

  // The node with its child "$" named by the position that the filter matched.
  PathNode with_matched_position(const PathNode& node) {
    require_matched_position();
    if (matched_name_.empty())
      matched_name_ = std::to_string(application_.context.matched_position);
    PathNode resolved = node;
    const auto place =
        resolved.children.begin() + (node.child(kMatchedElement) - node.children.data());
    PathNode matched = std::move(*place);
    resolved.children.erase(place);
    matched.name = matched_name_;
    merge_child(resolved, matched);
    return resolved;
  }

  void require_matched_position() const {
    if (application_.context.matched_position != kNoPosition) return;
    fail(ErrorCode::kBadValue,
         "The positional operator did not find the match needed from the query.");
  }

  // Calls `visit` for the changes that apply at or below a node whose field is not there.
  void visit_absent(const PathNode& node, std::size_t depth,
                    FunctionRef<void(const Change&)> visit) const {
    if (node.name == kMatchedElement) require_matched_position();
    if (node.filters_elements()) {
      fail(ErrorCode::kBadValue,
           "The path '{}' must exist in the document in order to apply array updates.",
           node.change->path.prefix(depth));
    }
    if (node.is_leaf() && node.change->modifier->applies(application_)) visit(*node.change);
    for (const PathNode& child : node.children) visit_absent(child, depth + 1, visit);
  }

  bool creates(const PathNode& node, std::size_t depth) const {
    bool any = false;
    visit_absent(node, depth, [&any](const Change& change) {
      any = any || change.modifier->absence() == Modifier::Absence::kCreate;
    });
    return any;
  }

  // `holder` cannot have the field that `child` names.
  void require_harmless(const PathNode& child, Value holder, std::size_t depth) const {
    visit_absent(child, depth + 1, [holder, depth](const Change& change) {
      if (change.modifier->absence() != Modifier::Absence::kIgnore) {
        fail_not_viable(change.path, depth, holder);
      }
    });
  }

  Application& application_;
  Builder& out_;
  EditWriter* edits_;  // Null while none are wanted.
  std::string matched_name_;
};

}  // namespace

void apply_path_tree(const PathNode& root, Application& application, Builder& out) {
  std::optional<EditWriter> edits;
  if (application.context.edits != nullptr) edits.emplace(*application.context.edits);
  Rewriter(application, out, edits ? &*edits : nullptr)
      .rewrite_fields(root, application.original, 0);
}

}  // namespace ostraca::query
