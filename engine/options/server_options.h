#pragma once

#include <cstdint>
#include <string>

namespace varve {

// server_options.cpp says what each means.
struct ServerOptions {
  std::string host = "127.0.0.1";
  int64_t port = 8080;
  std::string state_dir;
  std::string chat_format = "auto";
  double watchdog_s = 30;
};

}  // namespace varve
