#pragma once

#include "proto/error.h"

namespace ostraca::test {

// The code of the Error that `action` throws, or kOk.
template <class Action>
ErrorCode error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.code();
  }
  return ErrorCode::kOk;
}

}  // namespace ostraca::test
