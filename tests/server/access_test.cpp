#include "server/api/access.h"

#include "tests/support/results.h"

namespace varve::api {
namespace {

std::string refusal(const ServerOptions& options, std::vector<http::Header> headers) {
  const auto error = check_host_and_origin(options, {.headers = std::move(headers)});
  return error ? error->code : "";
}

TEST(Access, ANetworkNeedsAKeyOrAnExplicitFlag) {
  for (const char* host : {"127.0.0.1", "127.8.0.1", "localhost", "::1"}) {
    EXPECT_TRUE(check_exposure({.host = host}).ok()) << host;
  }
  for (const char* host : {"0.0.0.0", "::", "", "127.example", "1270.0.0.1"}) {
    EXPECT_TRUE(fails_with(check_exposure({.host = host}), ErrorCode::invalid_input, "--api-key"));
    EXPECT_TRUE(check_exposure({.host = host, .api_keys = {"k"}}).ok());
    EXPECT_TRUE(check_exposure({.host = host, .allow_open_access = true}).ok());
  }
  EXPECT_TRUE(fails_with(check_exposure({.api_keys = {""}}), ErrorCode::invalid_input, "empty"));
}

TEST(Access, OnlyKnownNamesReachAServerWithoutAKey) {
  const ServerOptions options{.allowed_hosts = {"Box.example"}};
  for (const char* host : {"127.0.0.1:8080", "LOCALHOST", "[::1]:1", "box.example:80"}) {
    EXPECT_EQ(refusal(options, {{"host", host}}), "") << host;
  }
  for (const char* host : {"other.example", "127.0.0.1.example", "localhost.example:8080"}) {
    EXPECT_EQ(refusal(options, {{"host", host}}), "host_not_allowed") << host;
    EXPECT_EQ(refusal({.api_keys = {"k"}}, {{"host", host}}), "") << host;
  }
}

TEST(Access, PagesOfOtherOriginsMustBeListed) {
  const auto from = [](const char* origin) {
    return refusal({.cors_origins = {"https://ui.example/"}},
                   {{"host", "localhost:8080"}, {"origin", origin}});
  };
  EXPECT_EQ(from("http://localhost:8080"), "");
  EXPECT_EQ(from("https://ui.example"), "");
  for (const char* origin : {"http://localhost:3000", "null", "https://ui.example.example"}) {
    EXPECT_EQ(from(origin), "origin_not_allowed") << origin;
  }
}

TEST(Access, AKeyMustMatchWholly) {
  const auto admits = [](const char* name, const char* value) {
    return has_valid_key({.api_keys = {"ab", "second"}}, {.headers = {{name, value}}});
  };
  EXPECT_TRUE(admits("authorization", "Bearer ab"));
  EXPECT_TRUE(admits("authorization", "bearer second"));
  EXPECT_TRUE(admits("x-api-key", "ab"));
  for (const char* key : {"", "a", "abab", "AB"}) EXPECT_FALSE(admits("x-api-key", key)) << key;
  EXPECT_FALSE(admits("authorization", "ab"));
}

}  // namespace
}  // namespace varve::api
