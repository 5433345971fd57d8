#include "server/hub/account.h"

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>

#include "engine/protocol/values.h"

namespace varve::hub {
namespace {

constexpr uint64_t kMaxTokenBytes = 16384;

std::string variable(Runtime& runtime, const std::string& name, const std::string& fallback = "") {
  const std::string value = boost::trim_copy(runtime.environment(name).value_or(""));
  return value.empty() ? fallback : value;
}

std::string token_path(Runtime& runtime) {
  const std::string cache = variable(runtime, "XDG_CACHE_HOME", "~/.cache");
  const std::string home = variable(runtime, "HF_HOME", cache + "/huggingface");
  std::string path = variable(runtime, "HF_TOKEN_PATH", home + "/token");
  if (path.starts_with("~/")) path.replace(0, 1, variable(runtime, "HOME"));
  return path;
}

void read_stored_token(Runtime& runtime, Account& account) {
  const Result<bool> disabled = parse_switch(variable(runtime, "HF_HUB_DISABLE_IMPLICIT_TOKEN"));
  if (disabled.ok() && *disabled) return;
  const std::string path = token_path(runtime);
  const Result<std::string> stored = read_file(runtime.files(), path, kMaxTokenBytes);
  if (!stored.ok()) return;
  account.token = boost::trim_copy(*stored);
  account.token_file = path;
}

}  // namespace

Result<Account> find_account(Runtime& runtime, const HttpClient& http) {
  Account account{.endpoint = variable(runtime, "HF_ENDPOINT", "https://huggingface.co")};
  while (account.endpoint.ends_with('/')) account.endpoint.pop_back();
  const std::optional<Url> origin = http.parse_url(account.endpoint, "");
  if (!origin ||
      !(account.endpoint.starts_with("https://") || account.endpoint.starts_with("http://"))) {
    return Error{ErrorCode::invalid_input, "HF_ENDPOINT must be an https:// or http:// address"};
  }
  account.origin = *origin;
  account.token = variable(runtime, "HF_TOKEN", variable(runtime, "HUGGING_FACE_HUB_TOKEN"));
  if (account.token.empty()) read_stored_token(runtime, account);
  if (std::ranges::any_of(account.token,
                          [](char letter) { return letter <= ' ' || letter > '~'; })) {
    return make_error(ErrorCode::invalid_input, "{} holds characters that no token has",
                      account.token_file.empty() ? "HF_TOKEN" : account.token_file);
  }
  return account;
}

}  // namespace varve::hub
