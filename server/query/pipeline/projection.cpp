#include "server/query/pipeline/projection.h"

#include <utility>

#include "proto/error.h"
#include "server/query/pipeline/projection_tree.h"
#include "server/query/pipeline/set_field.h"

namespace ostraca::query {
namespace {

constexpr std::size_t kUsualFields = 4;
constexpr std::size_t kMostFieldsToSearch = 16;

template <class Action>
const Action* action_of(const ProjectedField& field) {
  return std::get_if<Action>(&field.action);
}

void write_slice(std::string_view name, DocumentView array, SliceArray slice, Builder& out) {
  if (slice.start < 0) slice.start += static_cast<std::int64_t>(array.count());
  out.open_array(name);
  for (const Element& element : array) {
    if (slice.start-- > 0) continue;
    if (slice.count-- == 0) break;
    out.push(element.value);
  }
  out.close();
}

// Writes one document's result in one pass over it.
class Projector {
 public:
  Projector(ProjectionKind kind, DocumentView root, Builder& out, Arena& scratch)
      : kind_(kind), root_(root), out_(out), scratch_(scratch) {}

  void project(const ProjectedFields& level, DocumentView document) {
    const std::vector<ProjectedField>& fields = level.all();
    constexpr std::size_t kTracked = 64;
    std::uint64_t met = 0;  // A bit for each of the first fields that the document has.
    std::string_view kept;  // Neighbouring elements, to be copied at once.
    for (auto element = document.begin(); element != document.end(); ++element) {
      const std::optional<std::size_t> index = level.find(element->name);
      if (index ? action_of<KeepField>(fields[*index]) != nullptr : keeps_others()) {
        kept = {kept.empty() ? element.raw().data() : kept.data(), element.raw().end()};
        continue;
      }
      if (!kept.empty()) out_.add_raw(std::exchange(kept, {}));
      if (index && !goes_last(fields[*index])) {
        if (*index < kTracked) met |= std::uint64_t{1} << *index;
        write(fields[*index], element->value);
      }
    }
    if (!kept.empty()) out_.add_raw(kept);
    for (std::size_t index = 0; index < fields.size(); ++index) {
      const ProjectedField& field = fields[index];
      if (goes_last(field)) {
        write(field, {});
      } else if (field.computes) {
        const bool written = index < kTracked ? (met >> index & 1) != 0 : document.has(field.name);
        if (!written) write(field, {});
      }
    }
  }

 private:
  bool keeps_others() const { return kind_ != ProjectionKind::kInclusion; }

  // An inclusion puts what it makes after what it keeps.
  bool goes_last(const ProjectedField& field) const {
    return !keeps_others() &&
           (action_of<Expression>(field) != nullptr || action_of<FirstMatch>(field) != nullptr);
  }

  void write(const ProjectedField& field, Value old) {
    if (const auto* expression = action_of<Expression>(field)) {
      out_.add(field.name, expression->evaluate(root_, scratch_));
      if (scratch_.used_bytes() != 0) scratch_.clear();
    } else if (action_of<ProjectedFields>(field) != nullptr) {
      write_nested(field, old, false);
    } else if (const auto* slice = action_of<SliceArray>(field)) {
      if (old.is_array()) return write_slice(field.name, old.as_document(), *slice, out_);
      out_.add(field.name, old);
    } else if (const auto* match = action_of<FirstMatch>(field)) {
      int position = kNoPosition;
      if (!match->filter.matches(root_, position) || position == kNoPosition) return;
      write_slice(field.name, root_[field.name].as_document(), {position, 1}, out_);
    }
  }

  // A value that is not a document becomes one if something is computed below it.
  void write_nested(const ProjectedField& field, Value old, bool in_array) {
    if (old.is_array()) {
      in_array ? out_.push_array() : out_.open_array(field.name);
      for (const Element& element : old.as_document()) write_nested(field, element.value, true);
      out_.close();
    } else if (old.is_document() || field.computes) {
      in_array ? out_.push_document() : out_.open_document(field.name);
      project(*action_of<ProjectedFields>(field),
              old.is_document() ? old.as_document() : DocumentView());
      out_.close();
    } else if (keeps_others()) {
      in_array ? out_.push(old) : out_.add(field.name, old);
    }
  }

  ProjectionKind kind_;
  DocumentView root_;
  Builder& out_;
  Arena& scratch_;
};

// Of the first array on the positional path, keeps the element at which the filter matched.
void keep_position(const Projection::Tree& tree, DocumentView original, DocumentView projected,
                   Builder& out) {
  const FieldPath& path = *tree.positional;
  Value value = projected;
  std::size_t depth = 0;
  while (depth < path.size() && value.is_document()) value = value.as_document()[path[depth++]];
  if (!value.is_array()) {
    out.add_all(projected);
    return;
  }
  int position = kNoPosition;
  if (tree.filter != nullptr) tree.filter->matches(original, position);
  if (position == kNoPosition) {
    fail(ErrorCode{51246}, "The positional projection found no matching element in the array");
  }
  const Value element = value.as_document()[std::to_string(position)];
  if (element.is_missing()) {
    fail(ErrorCode{51247}, "The positional projection does not match the array of the filter");
  }
  copy_with_field(projected, FieldPath(path.prefix(depth)), Array{element}, out);
}

// A long array need not be read to be dropped or overwritten, nor all of it to be sliced.
void limit_needs(const ProjectedFields& level, bool includes, std::string& path,
                 NeededFields& needed) {
  for (const ProjectedField& field : level.all()) {
    const std::size_t outer_size = path.size();
    path.append(field.name);
    const auto* slice = action_of<SliceArray>(field);
    const bool is_lost =
        action_of<DropField>(field) != nullptr || action_of<Expression>(field) != nullptr;
    if (const auto* inner = action_of<ProjectedFields>(field)) {
      limit_needs(*inner, includes, path.append("."), needed);
    } else if (slice != nullptr && (includes || needed.overlaps(path))) {
      needed.leave_out(path);
      needed.add_elements(path, *slice);
    } else if (is_lost && needed.overlaps(path)) {
      needed.leave_out(path);
    }
    path.resize(outer_size);
  }
}

void add_needs(const ProjectedFields& level, bool includes, std::string& path,
               NeededFields& needed) {
  for (const ProjectedField& field : level.all()) {
    const std::size_t outer_size = path.size();
    path.append(field.name);
    if (const auto* expression = action_of<Expression>(field)) {
      expression->add_needed_fields(needed);
    } else if (const auto* inner = action_of<ProjectedFields>(field)) {
      // What is computed below a field takes the shape of that field's arrays.
      if (field.computes) needed.add(path);
      add_needs(*inner, includes, path.append("."), needed);
    } else if (action_of<FirstMatch>(field) != nullptr ||
               (includes && action_of<KeepField>(field) != nullptr)) {
      needed.add(path);
    }
    path.resize(outer_size);
  }
}

}  // namespace

std::optional<std::size_t> ProjectedFields::find(std::string_view name) const {
  if (index_ != nullptr) return index_->find(name);
  for (std::size_t index = 0; index < fields_.size(); ++index) {
    const std::string_view own = fields_[index].name;
    // The last byte spares most calls to memcmp.
    if (own.size() == name.size() && (own.empty() || own.back() == name.back()) && own == name)
      return index;
  }
  return std::nullopt;
}

ProjectedField& ProjectedFields::at(std::size_t index) { return fields_[index]; }

ProjectedField& ProjectedFields::add(std::string_view name) {
  if (fields_.empty()) fields_.reserve(kUsualFields);
  if (fields_.size() == kMostFieldsToSearch) {
    index_ = std::make_unique<KeyTable>();
    for (const ProjectedField& field : fields_) index_->insert(field.name);
  }
  if (index_ != nullptr) index_->insert(name);
  return fields_.emplace_back(ProjectedField{name});
}

Projection::Projection(std::unique_ptr<const Tree> tree) : tree_(std::move(tree)) {}
Projection::Projection(Projection&&) noexcept = default;
Projection& Projection::operator=(Projection&&) noexcept = default;
Projection::~Projection() = default;

void Projection::apply(DocumentView document, Builder& out, Arena& scratch) const {
  if (!tree_->positional) {
    return Projector(tree_->kind, document, out, scratch).project(tree_->fields, document);
  }
  Builder projected;
  Projector(tree_->kind, document, projected, scratch).project(tree_->fields, document);
  keep_position(*tree_, document, projected.finish_view(), out);
}

void Projection::trace_needs(NeededFields& needed) const {
  const bool includes = tree_->kind == ProjectionKind::kInclusion;
  if (includes) needed = {};
  std::string path;
  limit_needs(tree_->fields, includes, path, needed);
  if (tree_->positional) needed.add_everything();
  add_needs(tree_->fields, includes, path, needed);
}

bool Projection::preserves(std::string_view dotted_path) const {
  if (tree_->positional) return false;
  const auto index = tree_->fields.find(dotted_path.substr(0, dotted_path.find('.')));
  if (!index) return tree_->kind != ProjectionKind::kInclusion;
  return action_of<KeepField>(tree_->fields.all()[*index]) != nullptr;
}

bool Projection::is_positional() const { return tree_->positional.has_value(); }

bool Projection::only_selects() const { return !tree_->computes && !tree_->positional; }

}  // namespace ostraca::query
