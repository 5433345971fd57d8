#include "server/web/page.h"

namespace varve::web {
namespace {

using namespace std::string_view_literals;

struct PageFile {
  std::string_view path;
  std::string_view contents;
};

constexpr PageFile kFiles[] = {
#include "server/web/page_files.inc"
};

// The page never parses model output as HTML. This policy is the second line of defence.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "frame-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
constexpr const char* kFramePolicy =
    "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; frame-ancestors 'self'";

std::string content_type(std::string_view path) {
  if (path.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (path.ends_with(".txt")) return "text/plain; charset=utf-8";
  return path.ends_with(".css") ? "text/css; charset=utf-8" : "text/html; charset=utf-8";
}

}  // namespace

std::optional<http::Response> find_file(std::string_view path) {
  if (path == "/") path = "/index.html";
  for (const PageFile& file : kFiles) {
    if (file.path != path) continue;
    return http::Response{
        .content_type = content_type(path),
        .body = std::string(file.contents),
        .headers = {{"Content-Security-Policy", path == "/frame.html" ? kFramePolicy : kPolicy},
                    {"X-Content-Type-Options", "nosniff"},
                    // A link that a model has written is not looked up before it is clicked.
                    {"X-DNS-Prefetch-Control", "off"},
                    {"Cache-Control", "no-cache"}}};
  }
  return std::nullopt;
}

}  // namespace varve::web
