#pragma once

#include <string>
#include <vector>

#include "engine/runtime/runtime.h"
#include "server/hub/convert/progress.h"
#include "server/hub/http_client.h"

namespace varve::hub {

struct RemoteFile {
  std::string repository;
  std::string path;  // as the hub gave it: not yet checked
  uint64_t bytes = 0;
  std::string digest;  // SHA-256 of a large file, or Git's object id of a small one
};

// Speaks to Hugging Face, or to HF_ENDPOINT. HF_TOKEN goes to that origin and to no other.
class HubClient {
 public:
  HubClient(Runtime& runtime, HttpClient& http, Progress& progress);

  // The files of the repository's main branch.
  Result<std::vector<RemoteFile>> list(const std::string& repository);
  // One try. The body starts at `first_byte` if the status is 206, and otherwise at 0.
  Status read(const RemoteFile& file, uint64_t first_byte, const BodyHandler& on_body);

  // If `error` may pass, says so and sleeps, for twice as long with each failure. If it will not,
  // or this failure is the last that is allowed, returns it.
  Status pause_after(const Error& error, int failure, int allowed_failures);

 private:
  Result<HttpResponse> get(std::string url, uint64_t first_byte, const BodyHandler& on_body);
  Result<HttpResponse> get_text(const std::string& url, std::string& text);
  Error refusal(int status) const;

  Runtime& runtime_;
  HttpClient& http_;
  Progress& progress_;
  std::string endpoint_;
  std::string token_;
};

}  // namespace varve::hub
