// What Boost calls when one of its assertions fails. Some of those in Beast's HTTP parser depend on
// what a client sends, so they must end that request and not the server.

#include <stdexcept>

#include "engine/seam/status.h"

namespace boost {

void assertion_failed(const char* expression, const char* /*function*/, const char* file,
                      long line) {
  if (std::string_view(file).find("/beast/") == std::string_view::npos) {
    varve::invariant_failed(expression, file, static_cast<int>(line));
  }
  throw std::logic_error(fmt::format("the HTTP parser expected {}", expression));
}

void assertion_failed_msg(const char* expression, const char* /*message*/, const char* function,
                          const char* file, long line) {
  assertion_failed(expression, function, file, line);
}

}  // namespace boost
