#include "server/command/server_client.h"

#include <curl/curl.h>

#include "engine/seam/memory.h"

namespace varve {
namespace {

constexpr long kGetSeconds = 10;
// A stream has an event every 2 s, also while it waits.
constexpr long kSilentSeconds = 120;
constexpr size_t kMostUnreadBytes = 16 * kMiB;

// Passes `text` to `read`, unless it is an error.
Status read_unless_error(std::string_view text, const ServerClient::Reader& read) {
  std::string problem;
  VARVE_TRY(api::read_json(text, [&](const api::Field& root) {
    problem = root["error"]["message"].text();
    if (problem.empty()) read(root);
  }));
  return problem.empty() ? Status() : Error{ErrorCode::io, problem};
}

}  // namespace

struct ServerClient::Call {
  const std::string* body = nullptr;
  std::function<Status()> on_bytes;  // may take from `unread`
  std::function<bool()> goes_on;
  std::string unread;
  Status status;

  static size_t receive(char* bytes, size_t /*one*/, size_t count, void* context) {
    Call& call = *static_cast<Call*>(context);
    call.unread.append(bytes, count);
    if (call.on_bytes) call.status = call.on_bytes();
    return call.status.ok() && call.unread.size() <= kMostUnreadBytes ? count : 0;
  }

  static int ask(void* context, curl_off_t /*total*/, curl_off_t /*received*/,
                 curl_off_t /*upload_total*/, curl_off_t /*uploaded*/) {
    Call& call = *static_cast<Call*>(context);
    if (call.goes_on && !call.goes_on()) call.status = Error{ErrorCode::closed, "stopped"};
    return call.status.ok() ? 0 : 1;
  }
};

Result<long> ServerClient::perform(const std::string& path, Call& call) const {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> owned(curl_easy_init(),
                                                                  curl_easy_cleanup);
  CURL* handle = owned.get();
  if (handle == nullptr) return Error{ErrorCode::io, "libcurl could not start"};
  curl_easy_setopt(handle, CURLOPT_URL, (url_ + path).c_str());
  curl_easy_setopt(handle, CURLOPT_PROXY, "");
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, kGetSeconds);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, Call::receive);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &call);
  curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, Call::ask);
  curl_easy_setopt(handle, CURLOPT_XFERINFODATA, &call);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
  if (!key_.empty()) {
    curl_easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, key_.c_str());
  }
  if (call.body == nullptr) {
    curl_easy_setopt(handle, CURLOPT_TIMEOUT, kGetSeconds);
  } else {
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, call.body->c_str());
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, kSilentSeconds);
  }
  const CURLcode code = curl_easy_perform(handle);
  VARVE_TRY(call.status);
  if (code != CURLE_OK) {
    return make_error(code == CURLE_COULDNT_CONNECT ? ErrorCode::not_found : ErrorCode::io,
                      "{}: {}", url_, curl_easy_strerror(code));
  }
  long status = 0;
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

Status ServerClient::get(const std::string& path, const Reader& read) const {
  Call call;
  VARVE_TRY(perform(path, call));
  return read_unless_error(call.unread, read);
}

Status ServerClient::stream(const std::string& path, const std::string& body, const Reader& read,
                            const std::function<bool()>& goes_on) const {
  constexpr std::string_view kData = "data: ";
  bool is_done = false;
  Call call{.body = &body, .goes_on = goes_on};
  call.on_bytes = [&]() -> Status {
    std::string_view rest = call.unread;
    for (size_t end = 0; (end = rest.find("\n\n")) != std::string_view::npos;) {
      const std::string_view event = rest.substr(0, end);
      rest.remove_prefix(end + 2);
      is_done = is_done || event == "data: [DONE]";
      if (is_done || !event.starts_with(kData)) continue;
      VARVE_TRY(read_unless_error(event.substr(kData.size()), read));
    }
    call.unread.erase(0, call.unread.size() - rest.size());
    return {};
  };
  VARVE_ASSIGN(const long status, perform(path, call));
  if (is_done) return {};
  const Status refusal = read_unless_error(call.unread, [](const api::Field& /*root*/) {});
  if (refusal.is(ErrorCode::io)) {
    return Error{status < 500 ? ErrorCode::invalid_input : ErrorCode::io, refusal.error().message};
  }
  return make_error(ErrorCode::io, "the answer was cut short (HTTP {})", status);
}

}  // namespace varve
