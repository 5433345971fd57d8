// Which hub to ask, and as whom. The variables and the file are those of huggingface_hub.
#pragma once

#include <string>

#include "engine/seam/http_client.h"
#include "engine/seam/runtime.h"

namespace varve::hub {

struct Account {
  std::string endpoint;  // without a final slash
  Url origin;
  std::string token;       // or empty
  std::string token_file;  // if the token is the one that `hf auth login` stored
};

Result<Account> find_account(Runtime& runtime, const HttpClient& http);

}  // namespace varve::hub
