#include "tests/fuzz/target.h"

#include <cstdio>
#include <cstdlib>

#include "proto/error.h"
#include "proto/structure.h"
#include "proto/validate.h"

namespace ostraca::fuzz {
namespace {

// A query's result may be deeper than a message, but never so deep that a walk overflows a stack.
constexpr int kMaxResultNesting = 512;

}  // namespace

bool Target::accepts(std::string_view bytes) const {
  return succeeds([&] {
    if (input == Input::kDocument) validate_document(bytes);
    check(bytes);
  });
}

std::vector<Target> all_targets() {
  std::vector<Target> all;
  for (const auto table :
       {proto_targets, query_targets, index_targets, bucket_targets, log_targets, node_targets}) {
    for (const Target& target : table()) all.push_back(target);
  }
  return all;
}

Target find_target(std::string_view name) {
  for (const Target& target : all_targets()) {
    if (target.name == name) return target;
  }
  for (const Target& target : all_targets()) fmt::print("{}\n", target.name);
  std::exit(name.empty() ? EXIT_SUCCESS : EXIT_FAILURE);
}

bool succeeds(FunctionRef<void()> work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    expect(error.code() != ErrorCode::kInternalError, error.what());
    Builder reply;
    error.append_to(reply);
    expect_valid(reply.finish_view());
    return false;
  }
}

void expect(bool holds, std::string_view property) {
  if (holds) return;
  fmt::print(stderr, "property failed: {}\n", property);
  std::abort();
}

void expect_valid(DocumentView document) {
  expect_no_error([document] { validate_document(document.bytes(), kMaxResultNesting); });
}

void expect_sound(DocumentView document) {
  ByteReader reader(document.bytes());
  expect_no_error([&reader] { take_sound_document(reader); });
}

void expect_no_error(FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    expect(false, error.what());
  }
}

}  // namespace ostraca::fuzz
