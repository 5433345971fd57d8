#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <stdexcept>
#include <string>

#include "engine/seam/status.h"

namespace varve {

// The value of a Result; an error ends the test with its message.
template <class T>
T must(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.error().message);
  return *std::move(result);
}

inline void must(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.error().message);
}

// EXPECT_TRUE(fails_with(result, ErrorCode::io, "part of the message"))
template <class StatusOrResult>
testing::AssertionResult fails_with(const StatusOrResult& result, ErrorCode code,
                                    std::string_view text = "") {
  if (result.ok()) return testing::AssertionFailure() << "it succeeded";
  if (result.is(code) && result.error().message.find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << to_string(result.error().code) << ": " << result.error().message;
}

}  // namespace varve
