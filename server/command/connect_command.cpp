#include <array>

#include "engine/seam/posix/real_runtime.h"
#include "server/api/field.h"
#include "server/command/agent_setups.h"
#include "server/command/commands.h"
#include "server/http/message.h"

namespace varve {
namespace {

// Whatever its status: a server that is still loading weights knows its model and its context.
Result<std::string> health_body(const std::string& host, uint16_t port) {
  const std::unique_ptr<Runtime> runtime = make_thread_runtime();
  const Wait wait = runtime->within(10s, "the server's answer");
  VARVE_ASSIGN(const auto stream, runtime->connect(host, port, wait));
  VARVE_TRY(write_all(*stream, bytes_of("GET /health HTTP/1.0\r\n\r\n"), wait));
  std::string answer;
  std::array<char, 4096> chunk{};
  while (answer.size() < kMiB) {
    const Result<size_t> count = stream->read_some(std::as_writable_bytes(std::span(chunk)), wait);
    if (count.is(ErrorCode::closed)) break;
    VARVE_TRY(count);
    answer.append(chunk.data(), *count);
  }
  return answer.substr(std::min(answer.find("\r\n\r\n"), answer.size()));
}

Result<ServerFacts> ask_server(const std::string& host, int64_t port) {
  if (port < 1 || port > UINT16_MAX) {
    return make_error(ErrorCode::invalid_input, "--port: {} is not between 1 and 65535", port);
  }
  ServerFacts facts{.url = http::base_url(host, port)};
  const Result<std::string> body = health_body(host, static_cast<uint16_t>(port));
  if (!body.ok()) {
    return make_error(ErrorCode::not_found, "{}; start 'varve serve' first, or give its --port",
                      body.error().message);
  }
  std::string not_ready;
  const Status read = api::read_json(*body, [&](const api::Field& health) {
    if (health["service"].text() == "varve" && !health["model"].present()) {
      not_ready = health["detail"].text();
    }
    facts.model = health["model"].required().text();
    facts.context = health["max_context"].required().integer(1).value_or(0);
    facts.needs_key = health["api_key"].boolean().value_or(false);
    facts.sees_pictures = health["images"].boolean().value_or(false);
    for (const api::Field& token : health["fim_tokens"].items()) {
      facts.fim_tokens.push_back(token.text());
    }
  });
  if (!not_ready.empty()) {
    return make_error(ErrorCode::not_found, "{}: {}; try again later", facts.url, not_ready);
  }
  if (!read.ok()) return read.error().within(facts.url + " does not answer as varve does");
  return facts;
}

}  // namespace

int connect_command(const Arguments& arguments) {
  std::string agent;
  std::string host = "127.0.0.1";
  int64_t port = 8080;
  CommandLine line("connect", "Prints a coding agent's configuration for a running server.");
  line.value("AGENT", agent, fmt::format("{}.", kAgentNames), CommandLine::Presence::required);
  line.value("--host", host, "The server's address.");
  line.value("--port", port, "The server's port.");
  if (const std::optional<int> status = line.parse(arguments)) return *status;
  if (const auto known = agent_setup(agent, {}); !known.ok()) return report_failure(known.error());

  const Result<ServerFacts> server = ask_server(host, port);
  if (!server.ok()) return report_failure(server.error());
  const AgentSetup setup = *agent_setup(agent, *server);
  if (!setup.caution.empty()) fmt::print(stderr, "{}\n", setup.caution);
  fmt::print(stderr, "{}{}:\n\n", setup.instruction,
             server->needs_key ? ", and set VARVE_API_KEY to the server's key" : "");
  fmt::print("{}", setup.text);
  return kExitOk;
}

}  // namespace varve
