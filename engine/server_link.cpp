#include "engine/server_link.h"

#include <utility>

#include "engine/protocol/codec.h"

namespace varve {
namespace {

constexpr size_t kInboxMessages = 4096;
// The server reads all the time, whatever its clients do.
constexpr Duration kLinkLimit = 10min;

}  // namespace

ServerLink::ServerLink(Runtime& runtime, std::unique_ptr<ByteStream> stream)
    : runtime_(runtime), stream_(std::move(stream)), inbox_(runtime, kInboxMessages) {}

ServerLink::~ServerLink() {
  stream_->shutdown();
  inbox_.close();
}

Status ServerLink::start_reading() {
  VARVE_ASSIGN(reader_, runtime_.spawn("server link", [this] { read_messages(); }));
  return {};
}

Result<std::optional<wire::ToEngine>> ServerLink::receive(Wait wait) {
  Result<std::optional<wire::ToEngine>> message = inbox_.pop(wait);
  if (message.is(ErrorCode::timed_out)) return std::optional<wire::ToEngine>();
  if (message.ok() && !message->has_value()) wake_is_queued_ = false;
  return message;
}

// One at a time: the engine takes a step for each, and a cancellation would wait behind them all.
// If the inbox is full, the engine is awake anyway.
void ServerLink::wake() {
  if (wake_is_queued_.exchange(true)) return;
  if (!inbox_.push(std::nullopt, runtime_.within(0s, "the inbox")).ok()) wake_is_queued_ = false;
}

Status ServerLink::send(std::span<const wire::FromEngine> messages) {
  std::string frames;
  for (const wire::FromEngine& message : messages) frames += wire::encode(message);
  if (std::exchange(may_be_inside_a_frame_, true)) {
    return Error{ErrorCode::io, "an earlier message to the server broke off"};
  }
  VARVE_TRY(
      write_all(*stream_, bytes_of(frames), runtime_.within(kLinkLimit, "the server to read")));
  may_be_inside_a_frame_ = false;
  return {};
}

void ServerLink::read_messages() {
  wire::Decoder<wire::ToEngine> decoder;
  const auto forward = [&]() -> Status {
    VARVE_ASSIGN(wire::ToEngine message, decoder.read(*stream_, Wait::idle("a message")));
    return inbox_.push(std::move(message), runtime_.within(kLinkLimit, "room in the inbox"));
  };
  Status status;
  while (status.ok()) status = forward();
  if (!status.is(ErrorCode::closed)) {
    runtime_.log(LogLevel::error, "server_link_failed",
                 "the link to the server failed: " + status.error().message,
                 fields_of(status.error()));
  }
  inbox_.close();
}

}  // namespace varve
