#include "server/api/access.h"

#include <openssl/sha.h>

#include <algorithm>
#include <array>

namespace varve::api {
namespace {

constexpr size_t kShownBytes = 100;

bool is_ipv4(std::string_view name) {
  return !name.empty() && name.find_first_not_of("0123456789.") == std::string_view::npos;
}

bool is_loopback(std::string_view host) {
  return host == "localhost" || host == "::1" || (is_ipv4(host) && host.starts_with("127."));
}

bool is_listed(const std::vector<std::string>& list, std::string_view wanted) {
  return std::any_of(list.begin(), list.end(), [&](std::string_view entry) {
    if (entry.ends_with('/')) entry.remove_suffix(1);
    return entry == "*" || http::lower_case(entry) == wanted;
  });
}

// An address cannot be rebound, and a page on a rebound name would lack the key.
bool host_is_allowed(const ServerOptions& options, const std::string& host) {
  const std::string name = host.substr(0, host.find(':'));
  return !options.api_keys.empty() || host.empty() || host.starts_with('[') || is_ipv4(name) ||
         name == "localhost" || name.ends_with(".localhost") ||
         name == http::lower_case(options.host) || is_listed(options.allowed_hosts, name) ||
         is_listed(options.allowed_hosts, host);
}

std::optional<std::string> foreign_origin(const http::Request& request) {
  const auto header = request.header("origin");
  if (!header) return std::nullopt;
  std::string origin = http::lower_case(*header);
  const std::string host = http::lower_case(request.header("host").value_or(""));
  if (origin == "http://" + host || origin == "https://" + host) return std::nullopt;
  return origin;
}

// Takes a time that depends on the length of `offered` alone.
bool equal_in_constant_time(std::string_view offered, std::string_view key) {
  volatile size_t difference = offered.size() ^ key.size();
  for (size_t i = 0; i < offered.size(); ++i) {
    difference = difference | static_cast<unsigned char>(offered[i] ^ key[i % key.size()]);
  }
  return difference == 0;
}

}  // namespace

Status check_exposure(const ServerOptions& options) {
  if (std::count(options.api_keys.begin(), options.api_keys.end(), "") > 0) {
    return Error{ErrorCode::invalid_input, "--api-key is empty"};
  }
  if (is_loopback(options.host) || !options.api_keys.empty() || options.allow_open_access)
    return {};
  return make_error(ErrorCode::invalid_input,
                    "listening on '{}' lets other machines use this server: give --api-key KEY, or "
                    "--allow-open-access to serve them without one",
                    options.host);
}

std::optional<ApiError> check_host_and_origin(const ServerOptions& options,
                                              const http::Request& request) {
  const std::string host = http::lower_case(request.header("host").value_or(""));
  if (!host_is_allowed(options, host)) {
    return ApiError{403, "host_not_allowed",
                    fmt::format("this server does not answer to the name '{}'; see --allowed-hosts",
                                host.substr(0, kShownBytes))};
  }
  const std::optional<std::string> origin = foreign_origin(request);
  if (origin && !is_listed(options.cors_origins, *origin)) {
    return ApiError{403, "origin_not_allowed",
                    fmt::format("pages from '{}' may not use this server; see --cors-origins",
                                origin->substr(0, kShownBytes))};
  }
  return std::nullopt;
}

std::vector<http::Header> cors_headers(const http::Request& request) {
  if (!foreign_origin(request)) return {};
  std::vector<http::Header> headers = {
      {"Access-Control-Allow-Origin", std::string(*request.header("origin"))},
      {"Access-Control-Expose-Headers", "Retry-After, X-Request-Id"},
      {"Vary", "Origin"}};
  if (request.method == "OPTIONS") {
    headers.push_back({"Access-Control-Allow-Methods", "GET, POST"});
    headers.push_back(
        {"Access-Control-Allow-Headers",
         std::string(request.header("access-control-request-headers").value_or("*"))});
    headers.push_back({"Access-Control-Max-Age", "600"});
  }
  return headers;
}

size_t number_of_key(const ServerOptions& options, const http::Request& request) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view authorization = request.header("authorization").value_or("");
  const std::string_view bearer =
      http::lower_case(authorization.substr(0, kScheme.size())) == kScheme
          ? authorization.substr(kScheme.size())
          : "";
  const std::string_view other = request.header("x-api-key").value_or("");
  size_t of_bearer = 0;
  size_t of_other = 0;
  for (size_t number = options.api_keys.size(); number > 0; --number) {
    if (equal_in_constant_time(bearer, options.api_keys[number - 1])) of_bearer = number;
    if (equal_in_constant_time(other, options.api_keys[number - 1])) of_other = number;
  }
  return of_bearer > 0 ? of_bearer : of_other;
}

bool has_valid_key(const ServerOptions& options, const http::Request& request) {
  return options.api_keys.empty() || number_of_key(options, request) > 0;
}

std::string describe_client(const ServerOptions& options, const http::Request& request) {
  const size_t number = number_of_key(options, request);
  if (number == 0) return "a client at " + request.peer;
  return fmt::format("API key {} at {}", number, request.peer);
}

std::string owner_of(const ServerOptions& options, const http::Request& request,
                     std::string_view cache_salt) {
  const size_t number = number_of_key(options, request);
  if (number == 0 && cache_salt.empty()) return "";
  const std::string key = number == 0 ? "" : options.api_keys[number - 1];
  const std::string text = fmt::format("varve owner {}:{}{}", key.size(), key, cache_salt);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  // It fails only if it cannot allocate.
  if (SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data()) ==
      nullptr) {
    throw std::bad_alloc();
  }
  std::string owner;
  for (size_t index = 0; index < digest.size() / 2; ++index) {
    owner += fmt::format("{:02x}", digest[index]);
  }
  return owner;
}

}  // namespace varve::api
