#include <algorithm>
#include <limits>
#include <utility>

#include "server/query/expression/operator.h"
#include "server/query/match/value_set.h"

namespace ostraca::query {
namespace {

std::int64_t length(DocumentView array, Frame& frame) {
  const ElementPlaces* places = frame.places_in(array);
  return static_cast<std::int64_t>(places != nullptr ? places->size() : array.count());
}

// At the end, if the array is shorter.
DocumentView::Iterator seek(DocumentView array, std::int64_t index, Frame& frame) {
  if (const ElementPlaces* places = frame.places_in(array)) {
    const std::size_t offset =
        index < std::ssize(*places) ? (*places)[index] : array.byte_size() - 1;
    return DocumentView::Iterator(array.data() + offset);
  }
  auto element = array.begin();
  for (; index > 0 && element != array.end(); --index) ++element;
  return element;
}

// A negative index counts from the end.
Value element_at(DocumentView array, std::int64_t index, Frame& frame) {
  if (index < 0) index += length(array, frame);
  return index < 0 ? Value() : seek(array, index, frame)->value;
}

Value array_element(const Call& call) {
  const Value input = call.evaluate(0);
  const Value index = call.evaluate(1);
  if (input.is_nullish() || index.is_nullish()) return Value::null();
  const DocumentView array = call.array(input, 28689);
  return element_at(array, call.int32(call.number(index, 28690), 28691), call.frame);
}

template <int kIndex>
Value end_element(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  return element_at(call.array(input, 28689), kIndex, call.frame);
}

Value size(const Call& call) {
  return Value::narrowest(length(call.array(call.evaluate(0), 17124), call.frame));
}

Value is_array(const Call& call) { return call.evaluate(0).is_array(); }

Value concatenate_arrays(const Call& call) {
  std::vector<DocumentView> parts;
  std::size_t bytes = 0;
  for (std::size_t index = 0; index < call.size(); ++index) {
    const Value part = call.evaluate(index);
    if (part.is_nullish()) return Value::null();
    bytes += parts.emplace_back(call.array(part, 28664)).byte_size();
  }
  call.frame.require_room(bytes);
  Builder joined;
  joined.reserve(bytes);
  for (const DocumentView part : parts) {
    for (const Element& element : part) joined.push(element.value);
  }
  return call.frame.keep_array(joined);
}

Value contains(const Call& call) {
  const Value wanted = call.evaluate(0);
  for (const Element& element : call.array(call.evaluate(1), 40081)) {
    if (equal(wanted, element.value, call.frame.collator())) return true;
  }
  return false;
}

Value index_of(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  const DocumentView array = call.array(input, 40090);
  const auto [start, stop] = read_search_range(call, 9711600, 9711601);
  const Value wanted = call.evaluate(1);
  std::size_t index = 0;
  for (const Element& element : array) {
    if (index >= stop) break;
    if (index >= start && equal(wanted, element.value, call.frame.collator())) {
      return static_cast<std::int32_t>(index);
    }
    ++index;
  }
  return -1;
}

Value range(const Call& call) {
  // MongoDB's limit: 100 MiB at 16 bytes an element.
  constexpr std::int64_t kMaxElements = (std::int64_t{100} << 20) / 16;
  const Value first = call.evaluate(0);
  const Value last = call.evaluate(1);
  const std::int64_t start = call.int32(call.number(first, 34443), 34444);
  const std::int64_t stop = call.int32(call.number(last, 34445), 34446);
  const std::int64_t step = call.int32(call.number(call.evaluate_or(2, 1), 34447), 34448);
  if (step == 0) fail(ErrorCode{34449}, "$range needs a step other than zero");
  if ((stop - start) / step >= kMaxElements) {
    fail(ErrorCode::kExceededMemoryLimit, "$range would have more than {} elements", kMaxElements);
  }
  Builder numbers;
  for (std::int64_t at = start; step > 0 ? at < stop : at > stop; at += step) {
    call.frame.tick();
    numbers.push(static_cast<std::int32_t>(at));
  }
  return call.frame.keep_array(numbers);
}

Value reverse(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  std::vector<Value> values = elements_of(call.array(input, 34435));
  std::reverse(values.begin(), values.end());
  return call.frame.keep_values(values);
}

Value slice(const Call& call) {
  const Value input = call.evaluate(0);
  const Value second = call.evaluate(1);
  if (input.is_nullish() || second.is_nullish()) return Value::null();
  const DocumentView array = call.array(input, 28724);
  std::int64_t start = call.int32(call.number(second, 28725), 28726);
  std::int64_t count = std::numeric_limits<std::int32_t>::max();
  if (call.has(2)) {
    const Value third = call.evaluate(2);
    if (third.is_nullish()) return Value::null();
    count = call.int32(call.number(third, 28727), 28728);
    if (count <= 0) call.reject(28729, "a positive count", third);
  } else if (start >= 0) {
    count = std::exchange(start, 0);
  }
  if (start < 0) start = std::max<std::int64_t>(start + length(array, call.frame), 0);
  Builder part;
  for (auto at = seek(array, start, call.frame); count > 0 && at != array.end(); ++at, --count) {
    part.push(at->value);
  }
  return call.frame.keep_array(part);
}

// The arguments are useLongestLength, the inputs, and as many defaults, which may be absent.
Value zip(const Call& call) {
  const bool longest = call.evaluate(0).as_bool();
  const std::size_t width = call.size() / 2;
  std::vector<DocumentView::Iterator> inputs;
  std::vector<Value> defaults;
  std::int64_t rows = 0;
  for (std::size_t index = 0; index < width; ++index) {
    const Value input = call.evaluate(1 + index);
    if (input.is_nullish()) return Value::null();
    const DocumentView array = call.array(input, 34468);
    inputs.push_back(array.begin());
    const std::int64_t count = length(array, call.frame);
    if (index == 0 || (count > rows) == longest) rows = count;
    defaults.push_back(call.evaluate(1 + width + index));
  }
  Builder zipped;
  for (; rows > 0; --rows) {
    call.frame.tick();
    zipped.push_array();
    for (std::size_t index = 0; index < width; ++index) {
      const Value value = inputs[index]->value;
      zipped.push(value.is_missing() ? defaults[index] : value);
      ++inputs[index];
    }
    zipped.close();
  }
  return call.frame.keep_array(zipped);
}

NodePtr parse_zip(const Operator& self, Value spec, Parser& parser) {
  static constexpr Signature kZip{34460, 34464, {{{"inputs"}, {"defaults"}, {"useLongestLength"}}}};
  const auto given = kZip.read(self.name, spec);
  const auto list = [](Value value, int code) {
    if (value.is_missing()) return DocumentView();
    if (!value.is_array()) fail(ErrorCode{code}, "The inputs and defaults of $zip must be arrays");
    return value.as_document();
  };
  const DocumentView inputs = list(given[0], 34461);
  const DocumentView defaults = list(given[1], 34462);
  if (!given[2].is_missing() && given[2].type() != Type::kBool) {
    fail(ErrorCode{34463}, "useLongestLength must be a boolean");
  }
  if (inputs.empty()) fail(ErrorCode{34465}, "$zip needs at least one input");
  if (!defaults.empty() && !given[2].truthy()) {
    fail(ErrorCode{34466}, "The defaults of $zip need useLongestLength");
  }
  if (!defaults.empty() && defaults.count() != inputs.count()) {
    fail(ErrorCode{34467}, "$zip needs as many defaults as inputs");
  }
  Arguments arguments;
  arguments.push_back(make_literal(given[2].truthy()));
  for (const Element& input : inputs) arguments.push_back(parser.parse(input.value));
  for (const Element& fallback : defaults) arguments.push_back(parser.parse(fallback.value));
  arguments.resize(1 + 2 * inputs.count());
  return make_call(self, std::move(arguments), parser);
}

using Ints = std::span<const std::int32_t>;

ArrayWindow element_window(Ints index) { return {index[0], 1}; }

template <int kStart, int kCount>
ArrayWindow fixed_window(Ints) {
  return {kStart, kCount};
}

ArrayWindow slice_window(Ints numbers) {
  if (numbers.size() == 2) return {numbers[0], std::max(numbers[1], 0)};
  return {std::min(numbers[0], 0), std::abs(std::int64_t{numbers[0]})};
}

constexpr Operator kOperators[] = {
    {.name = "$arrayElemAt", .evaluate = array_element, .arity = {2, 2}, .window = element_window},
    {"$concatArrays", concatenate_arrays},
    {.name = "$first", .evaluate = end_element<0>, .arity = {1, 1}, .window = fixed_window<0, 1>},
    {"$in", contains, {2, 2}},
    {"$indexOfArray", index_of, {2, 4}},
    {"$isArray", is_array, {1, 1}},
    {.name = "$last", .evaluate = end_element<-1>, .arity = {1, 1}, .window = fixed_window<-1, 1>},
    {"$range", range, {2, 3}},
    {"$reverseArray", reverse, {1, 1}},
    {.name = "$size", .evaluate = size, .arity = {1, 1}, .window = fixed_window<0, 0>},
    {.name = "$slice", .evaluate = slice, .arity = {2, 3}, .window = slice_window},
    {.name = "$zip", .evaluate = zip, .parse = parse_zip},
};

}  // namespace

std::span<const Operator> array_operators() { return kOperators; }

}  // namespace ostraca::query
