#include "server/api/routes.h"

#include <algorithm>
#include <cctype>

#include "engine/protocol/field.h"
#include "engine/protocol/session_head.h"
#include "server/api/access.h"
#include "server/api/errors.h"
#include "server/api/occupancy.h"

namespace varve::api {
namespace {

using Use = wire::SessionFile::Use;

struct Session {
  std::string name;  // within one folder; it needs no escaping in JSON or in the log
  std::string owner;
  std::string folder;
};

Result<Session> read_session(const ServerOptions& options, const http::Request& request) {
  std::string name;
  std::string salt;
  VARVE_TRY(read_json(request.body, [&](const Field& root) {
    salt = root["cache_salt"].text();
    name = root["filename"].required().text();
    const auto is_plain = [](unsigned char c) {
      return c >= 0x80 || std::isalnum(c) != 0 ||
             std::string_view("._-+@ ").find(c) != std::string_view::npos;
    };
    if (name.empty() || name.size() > 200 || name.starts_with('.') ||
        name.ends_with(".incomplete") || !std::ranges::all_of(name, is_plain)) {
      root["filename"].reject(
          "must be up to 200 bytes of letters, digits, spaces and ._-+@ that neither start with a "
          "dot nor end in .incomplete");
    }
  }));
  Session session{name, owner_of(options, request, salt), options.slot_save_path};
  // No session's name has a '='.
  if (options.api_keys.size() > 1 || !salt.empty()) session.folder += "/owner=" + session.owner;
  return session;
}

// `timed_out` if another request's work there does not end, as on a disk that hangs.
Status in_session_folder(Service& service, std::string_view what,
                         const std::function<Status(FileSystem&)>& work) {
  Runtime& runtime = service.runtime;
  const Wait wait = runtime.within(5s, "another request's work in the folder of sessions");
  while (service.in_session_folder > 0) {
    if (runtime.now() >= wait.deadline) return wait_expired(wait);
    runtime.sleep(runtime.within(10ms, wait.what));
  }
  const Occupancy turn(service.in_session_folder);
  Status done;
  runtime.offload(what, [&] { done = work(runtime.files()); });
  return done;
}

Result<wire::Submit> conversation_to_save(Service& service, const Session& session) {
  const wire::Submit* last = service.supervisor.last_conversation(session.owner);
  if (last == nullptr) return Error{ErrorCode::invalid_input, "there is no conversation yet"};
  if (!last->pictures.empty()) {
    return Error{ErrorCode::unsupported, "a conversation with pictures cannot be saved"};
  }
  wire::Submit request{.tokens = last->tokens,
                       .boundaries = last->boundaries,
                       .session = {Use::save, session.folder + "/" + session.name}};
  VARVE_TRY(in_session_folder(service, "making a folder", [&](FileSystem& files) {
    return files.make_directories(session.folder);
  }));
  return request;
}

Result<wire::SessionHead> read_head(FileSystem& files, const std::string& path) {
  VARVE_ASSIGN(const auto file, files.open(path, OpenMode::read));
  return wire::SessionHead::read(*file);
}

Result<wire::Submit> conversation_in_file(Service& service, const Session& session) {
  wire::SessionHead head;
  std::string path = session.folder + "/" + session.name;
  const auto read = [&](FileSystem& files) -> Status {
    Result<wire::SessionHead> found = read_head(files, path);
    if (found.is(ErrorCode::not_found)) {
      // Files of version 1 were saved when all keys shared one folder, and belong to all of them.
      path = service.options.server.slot_save_path + "/" + session.name;
      Result<wire::SessionHead> shared = read_head(files, path);
      if (shared.ok() && shared->version == 1) found = std::move(shared);
    }
    VARVE_ASSIGN(head, std::move(found));
    return {};
  };
  VARVE_TRY(in_session_folder(service, "reading a session", read));
  if (head.vocabulary != std::ssize(service.model.tokenizer().vocabulary().bytes)) {
    return Error{ErrorCode::invalid_input, "the file is of a model with another vocabulary"};
  }
  return wire::Submit{.tokens = std::move(head.tokens),
                      .boundaries = std::move(head.boundaries),
                      .session = {Use::restore, path}};
}

ApiError session_error(const Error& error) {
  if (error.code == ErrorCode::not_found) return {404, "not_found", "there is no such session"};
  if (error.code == ErrorCode::timed_out) return {503, "unavailable", error.message, 5};
  const bool is_clients =
      error.code == ErrorCode::invalid_input || error.code == ErrorCode::unsupported;
  return is_clients ? bad_request(error) : ApiError{500, "server_error", error.message};
}

Result<wire::Submit> session_request(Service& service, Use use, const Session& session) {
  VARVE_ASSIGN(wire::Submit request, use == Use::save ? conversation_to_save(service, session)
                                                      : conversation_in_file(service, session));
  if (const int64_t context = service.options.engine.max_context;
      std::ssize(request.tokens) >= context) {
    return prompt_too_long(std::ssize(request.tokens), context);
  }
  request.max_tokens = 1;
  request.owner = session.owner;
  return request;
}

std::string describe_session(Service& service, const wire::SessionFile& file, std::string_view name,
                             const supervisor::JobFigures& figures) {
  uint64_t bytes = 0;
  // The session has been dealt with, whether or not its size can be told.
  (void)in_session_folder(service, "looking at a session", [&](FileSystem& files) {
    if (const auto info = files.info(file.path); info.ok()) bytes = info->size;
    return Status();
  });
  const bool saved = file.use == Use::save;
  return fmt::format(
      R"({{"id_slot":0,"filename":"{}","{}":{},"{}":{},"n_computed":{},"timings":{{"{}":{:.3f}}}}})",
      name, saved ? "n_saved" : "n_restored", figures.prompt_tokens, saved ? "n_written" : "n_read",
      bytes, figures.prompt_tokens - figures.reused_tokens, saved ? "save_ms" : "restore_ms",
      to_seconds(figures.ended - figures.arrived) * 1000);
}

}  // namespace

void save_or_restore_session(Service& service, http::Exchange& exchange) {
  const auto refuse = [&](const ApiError& error) { exchange.respond(error_response(error)); };
  if (service.options.server.slot_save_path.empty()) {
    return refuse({501, "not_supported", "sessions need --slot-save-path, and a real device"});
  }
  const std::string_view action = exchange.request().parameter("action").value_or("");
  if (action != "save" && action != "restore") {
    return refuse(bad_request({ErrorCode::invalid_input, "'action' must be save or restore"}));
  }
  const Result<Session> session = read_session(service.options.server, exchange.request());
  if (!session.ok()) return refuse(bad_request(session.error()));
  const Result<wire::Submit> request =
      session_request(service, action == "save" ? Use::save : Use::restore, *session);
  if (!request.ok()) return refuse(session_error(request.error()));

  const std::unique_ptr<supervisor::RequestHandle> handle = service.supervisor.submit(*request);
  while (!handle->ending()) {
    handle->wait_until(service.runtime.within(250ms, "a session file"),
                       [&] { return handle->ending().has_value(); });
    if (exchange.client_gone()) return;
  }
  if (handle->ending()->outcome != supervisor::Outcome::completed) {
    return refuse(to_api_error(*handle->ending()));
  }
  exchange.respond(
      {.body = describe_session(service, request->session, session->name, handle->figures())});
}

}  // namespace varve::api
