#include "tests/fuzz/mutator.h"

#include <algorithm>
#include <iterator>
#include <limits>

#include "proto/error.h"
#include "proto/limits.h"
#include "proto/validate.h"
#include "tests/unit/random_bson.h"

namespace ostraca::fuzz {
namespace {

constexpr int kAttempts = 8;
// Large values meet the limits of depth and length, but they are slow to run.
constexpr std::size_t kRarity = 60;

using Longs = std::numeric_limits<std::int64_t>;
using Ints = std::numeric_limits<std::int32_t>;

constexpr Value kEdges[] = {
    0,
    1,
    -1,
    2,
    100,
    Ints::max(),
    Ints::min(),
    Longs::max(),
    Longs::min(),
    0.5,
    1e18,
    -1e308,
    "",
    "$$ROOT",
    "$$REMOVE",
    "$$this",
    "$$value",
    Date{0},
    Date{Longs::max()},
    Date{Longs::min()},
};
constexpr std::string_view kPathEndings[] = {".0", ".1", ".a", ".b", ".$", ".$[]", ".$[i]", ".00"};

bool has_parts(Value value) { return value.is_document() || value.is_array(); }

void collect_parts(Value composite, std::string_view parent, std::vector<Part>& parts) {
  for (const Element& element : composite.as_document()) {
    parts.push_back({parent, element, composite.is_array()});
    if (!has_parts(element.value)) continue;
    collect_parts(element.value, composite.is_array() ? parent : element.name, parts);
  }
}

bool is_valid(std::string_view bytes) {
  try {
    return validate_document(bytes).byte_size() == bytes.size();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

void scramble(std::string& bytes, std::mt19937_64& random) {
  const std::size_t at = random() % (bytes.size() + 1);
  const std::size_t removed = random() % 4 == 0 ? random() % 3 : 1;
  bytes.replace(at, removed, 1, static_cast<char>(random() >> random() % 64));
}

// Replaces one part of a document with none, one or several elements.
class DocumentMutator::Mutation {
 public:
  Mutation(const DocumentMutator& known, DocumentView input, std::uint64_t seed,
           ByteMutator mutate_bytes)
      : known_(known), input_(input), random_(seed), mutate_bytes_(mutate_bytes) {
    collect_parts(input, {}, own_parts_);
  }

  Document attempt() {
    if (own_parts_.empty()) return {pick(known_.parts_).element};
    const Part& chosen = pick(own_parts_);
    Builder out;
    copy(input_, chosen, edit(chosen), out);
    return out.finish();
  }

 private:
  using Elements = std::vector<Element>;

  template <class Choices>
  auto pick(const Choices& choices) -> decltype(choices[0]) {
    return choices[random_.below(std::size(choices))];
  }

  const Part& pick_known(const Index& index, std::string_view key) {
    const auto found = index.find(key);
    return pick(found == index.end() ? known_.parts_ : found->second);
  }

  Element any_operation() {
    if (known_.operators_.empty()) return pick(known_.parts_).element;
    return pick_known(known_.by_name_, pick(known_.operators_)).element;
  }

  Elements edit(const Part& part) {
    const auto [name, value] = part.element;
    switch (random_.below(12)) {
      case 0: return {};
      case 1: return {part.element, {name, other_value(part)}};
      case 2: return {part.element, sibling(part)};
      case 3: return {sibling(part), part.element};
      case 4: return {{other_name(name), value}};
      default: return {{name, other_value(part)}};
    }
  }

  // What stands in the same kind of place in some seed.
  Element sibling(const Part& part) {
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      const Part& other = pick_known(known_.by_parent_, part.parent);
      if (other.is_in_array == part.is_in_array) return other.element;
    }
    return any_operation();
  }

  std::string_view other_name(std::string_view name) {
    if (name.starts_with('$')) return any_operation().name;
    if (random_.below(kRarity) == 0) {
      return joined(name,
                    repeated(pick(kPathEndings), random_.below(std::size_t{2} * kMaxNesting)));
    }
    switch (random_.below(4)) {
      case 0: return joined(name, pick(kPathEndings));
      case 1: return joined(joined(name, "."), pick(own_parts_).element.name);
      case 2: return pick(own_parts_).element.name;
      default: return pick(known_.parts_).element.name;
    }
  }

  Value other_value(const Part& part) {
    const auto [name, value] = part.element;
    if (random_.below(kRarity) == 0) return enlarged(part);
    switch (random_.below(14)) {
      case 0:
      case 1: return pick(kEdges);
      case 2: return random_.value();
      case 3: return random_.number();
      case 4: return pick(own_parts_).element.value;
      case 5: return joined("$", pick(own_parts_).element.name);
      case 6: return arena_.copy(Document{any_operation()});
      case 7: return wrapped(value);
      case 8: return has_parts(value) ? value.as_document().front().value : Value(Date{-1});
      case 9:
      case 10:
      case 11: return with_other_bytes(value);
      default: return part.is_in_array ? sibling(part).value : known_value(name);
    }
  }

  // The same thing many times over: a string's text, an array's element, or a level of nesting.
  Value enlarged(const Part& part) {
    const Value value = part.element.value;
    const std::size_t times = 2 + random_.below(kMaxNesting);
    if (value.is_string() && random_.below(2) == 0) return repeated(value.as_string(), times);
    if (random_.below(2) == 0) {
      Builder array;
      for (std::size_t count = 0; count < times; ++count) array.push(value);
      return Value::array(arena_.copy_document(array.finish_view()));
    }
    const bool as_arrays = random_.below(2) == 0;
    Value nested = value;
    for (std::size_t level = 0; level < times && nested.encoded_size() < kMaxInputBytes; ++level) {
      nested = as_arrays ? arena_.copy(Array{nested})
                         : arena_.copy(Document{{part.element.name, nested}});
    }
    return nested;
  }

  std::string_view repeated(std::string_view piece, std::size_t times) {
    std::string text;
    for (; times > 0 && text.size() < kMaxInputBytes / 2; --times) text += piece;
    return arena_.copy_bytes(text);
  }

  Value known_value(std::string_view name) {
    return pick_known(known_.by_name_, name).element.value;
  }

  Value wrapped(Value value) {
    const Array operands{value, pick(own_parts_).element.value};
    switch (random_.below(4)) {
      case 0: return arena_.copy(Array{value});
      case 1: return arena_.copy(Document{{pick(own_parts_).element.name, value}});
      case 2: return arena_.copy(Document{{any_operation().name, value}});
      default: return arena_.copy(Document{{any_operation().name, operands}});
    }
  }

  // A value of the same type.
  Value with_other_bytes(Value value) {
    switch (value.type()) {
      case Type::kString: return mutated(value.as_string());
      case Type::kBinary: return Binary{mutated(value.bytes()), value.as_binary().subtype};
      case Type::kInt:
      case Type::kLong:
      case Type::kDouble:
      case Type::kDecimal:
      case Type::kDate:
      case Type::kTimestamp:
      case Type::kObjectId: {
        std::string bytes(value.encoded_size(), '\0');
        value.write(bytes.data());
        mutate_bytes_(bytes);
        bytes.resize(value.encoded_size());
        const char* at = arena_.copy_bytes(bytes).data();
        return Value::read(value.type(), at);
      }
      default: return random_.value();
    }
  }

  std::string_view mutated(std::string_view original) {
    std::string bytes(original);
    mutate_bytes_(bytes);
    return arena_.copy_bytes(bytes);
  }

  std::string_view joined(std::string_view first, std::string_view second) {
    return arena_.copy_bytes(std::string(first).append(second));
  }

  static void copy(Value composite, const Part& chosen, const Elements& replacement, Builder& out) {
    const auto add = [&](const Element& element) {
      composite.is_array() ? out.push(element.value) : out.add(element.name, element.value);
    };
    const char* place = chosen.element.name.data();
    for (const Element& element : composite.as_document()) {
      const std::string_view inner = has_parts(element.value) ? element.value.bytes() : "";
      if (element.name.data() == place) {
        std::ranges::for_each(replacement, add);
      } else if (inner.data() <= place && place < inner.data() + inner.size()) {
        Builder level;
        copy(element.value, chosen, replacement, level);
        add({element.name, Value(element.value.type(), level.finish_view().bytes())});
      } else {
        add(element);
      }
    }
  }

  const DocumentMutator& known_;
  DocumentView input_;
  std::vector<Part> own_parts_;
  test::RandomBson random_;
  ByteMutator mutate_bytes_;
  Arena arena_;
};

DocumentMutator::DocumentMutator(Seeds seeds) : seeds_(std::move(seeds)) {
  for (const std::string& seed : seeds_) collect_parts(DocumentView(seed.data()), {}, parts_);
  for (const Part& part : parts_) {
    by_parent_[part.parent].push_back(part);
    if (!part.is_in_array) by_name_[part.element.name].push_back(part);
  }
  for (const auto& [name, parts] : by_name_) {
    if (name.starts_with('$')) operators_.push_back(name);
  }
}

std::string DocumentMutator::mutate(std::string_view input, std::uint64_t seed,
                                    ByteMutator mutate_bytes) const {
  const DocumentView original(is_valid(input) ? input.data() : seeds_[seed % seeds_.size()].data());
  Mutation mutation(*this, original, seed, mutate_bytes);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const Document result = mutation.attempt();
    if (result.byte_size() > kMaxInputBytes || !is_valid(result.bytes())) continue;
    if (result.bytes() != input) return std::string(result.bytes());
  }
  return std::string(input);
}

}  // namespace ostraca::fuzz
