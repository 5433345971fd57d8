#include "server/hub/hub_client.h"

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>

#include "server/hub/convert/json_fields.h"

namespace varve::hub {
namespace {

constexpr int kMaxRedirects = 10;
constexpr int kMaxPages = 100;
constexpr uint64_t kMaxPageBytes = 16 * kMiB;
constexpr uint64_t kMaxFileBytes = uint64_t{1} << 44;
constexpr int kListingTries = 3;
constexpr Duration kFirstPause = 250ms;

std::string setting(Runtime& runtime, const std::string& name) {
  return boost::trim_copy(runtime.environment(name).value_or(""));
}

// "https://host:port", as it is written: a difference in spelling only withholds the token.
std::string_view origin_of(std::string_view url) {
  const size_t scheme_end = url.find("://");
  return scheme_end == std::string_view::npos ? url : url.substr(0, url.find('/', scheme_end + 3));
}

// From <URL>; rel="next"
std::string next_page(std::string_view link) {
  const size_t relation = link.find("rel=\"next\"");
  const size_t begin = link.rfind('<', relation);
  if (relation == std::string_view::npos || begin == std::string_view::npos) return "";
  return std::string(link.substr(begin + 1, link.find('>', begin) - begin - 1));
}

Status add_entries(const std::string& repository, std::string_view page,
                   std::vector<RemoteFile>& files) {
  const Result<nlohmann::json> entries = parse_json(page);
  if (!entries.ok() || !entries->is_array()) {
    return Error{ErrorCode::io, "the hub's answer is not a list of files"};
  }
  for (const nlohmann::json& entry : *entries) {
    if (member(entry, "type") != "file") continue;
    const nlohmann::json& path = member(entry, "path");
    const nlohmann::json& size = member(entry, "size");
    const nlohmann::json& large = member(entry, "lfs");
    const nlohmann::json& digest = member(large.is_null() ? entry : large, "oid");
    if (!path.is_string() || !size.is_number_unsigned() || size > kMaxFileBytes ||
        !digest.is_string()) {
      return Error{ErrorCode::io, "the hub lists a file without its path, size or digest"};
    }
    files.push_back({repository, path, size, digest});
  }
  return {};
}

}  // namespace

HubClient::HubClient(Runtime& runtime, HttpClient& http, Progress& progress)
    : runtime_(runtime),
      http_(http),
      progress_(progress),
      endpoint_(setting(runtime, "HF_ENDPOINT")),
      token_(setting(runtime, "HF_TOKEN")) {
  while (endpoint_.ends_with('/')) endpoint_.pop_back();
  if (endpoint_.empty()) endpoint_ = "https://huggingface.co";
}

Result<std::vector<RemoteFile>> HubClient::list(const std::string& repository) {
  if (!endpoint_.starts_with("https://") && !endpoint_.starts_with("http://")) {
    return Error{ErrorCode::invalid_input, "HF_ENDPOINT must start with https:// or http://"};
  }
  if (std::ranges::any_of(token_, [](char letter) { return letter <= ' ' || letter > '~'; })) {
    return Error{ErrorCode::invalid_input, "HF_TOKEN holds characters that no token has"};
  }
  std::vector<RemoteFile> files;
  std::string url = fmt::format("{}/api/models/{}/tree/main?recursive=true", endpoint_, repository);
  for (int pages = 0; pages < kMaxPages; ++pages) {
    std::string page;
    VARVE_ASSIGN(const HttpResponse response, get_text(url, page));
    VARVE_TRY(add_entries(repository, page, files));
    url = next_page(response.link);
    if (url.empty()) return files;
  }
  return make_error(ErrorCode::io, "the list of its files has more than {} pages", kMaxPages);
}

Status HubClient::read(const RemoteFile& file, uint64_t first_byte, const BodyHandler& on_body) {
  const auto url = fmt::format("{}/{}/resolve/main/{}", endpoint_, file.repository, file.path);
  return get(url, first_byte, on_body).status();
}

Status HubClient::pause_after(const Error& error, int failure, int allowed_failures) {
  if (error.code != ErrorCode::closed && error.code != ErrorCode::timed_out) return error;
  if (failure >= allowed_failures) {
    return make_error(error.code, "{} ({} tries)", error.message, failure);
  }
  const Duration pause = kFirstPause * (1 << (failure - 1));
  progress_.note(fmt::format("{}; trying again in {:g} s", error.message, to_seconds(pause)));
  runtime_.sleep(runtime_.within(pause, "the next try at the hub"));
  return {};
}

Result<HttpResponse> HubClient::get(std::string url, uint64_t first_byte,
                                    const BodyHandler& on_body) {
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    if (endpoint_.starts_with("https://") && !url.starts_with("https://")) {
      return Error{ErrorCode::io, "the hub redirects to an address that is not encrypted"};
    }
    const bool is_hub = origin_of(url) == origin_of(endpoint_);
    VARVE_ASSIGN(HttpResponse response,
                 http_.get({url, is_hub ? token_ : "", first_byte}, on_body));
    if (response.status == 200 || response.status == 206) return response;
    if (response.redirect_url.empty()) return refusal(response.status);
    url = response.redirect_url;
  }
  return make_error(ErrorCode::io, "the hub redirects more than {} times", kMaxRedirects);
}

Result<HttpResponse> HubClient::get_text(const std::string& url, std::string& text) {
  const auto append = [&](const HttpResponse&, std::string_view piece) -> Status {
    text += piece;
    if (text.size() <= kMaxPageBytes) return {};
    return make_error(ErrorCode::io, "the hub's answer is longer than {} MiB",
                      kMaxPageBytes / kMiB);
  };
  for (int failure = 1;; ++failure) {
    text.clear();
    Result<HttpResponse> response = get(url, 0, append);
    if (response.ok()) return response;
    VARVE_TRY(pause_after(response.error(), failure, kListingTries));
  }
}

Error HubClient::refusal(int status) const {
  if (status == 404) return {ErrorCode::not_found, "the hub does not have it (HTTP 404)"};
  // Without a token the hub answers 401 for a repository that does not exist, too.
  if (status == 401 || status == 403) {
    return make_error(
        ErrorCode::not_found,
        "the hub refuses it (HTTP {}): the name may be wrong, or the model private or "
        "gated, and {}",
        status, token_.empty() ? "HF_TOKEN is not set" : "HF_TOKEN does not open it");
  }
  const bool may_pass = status == 408 || status == 429 || status >= 500;
  return make_error(may_pass ? ErrorCode::closed : ErrorCode::io, "the hub answers HTTP {}",
                    status);
}

}  // namespace varve::hub
