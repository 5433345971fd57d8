#include "sim/live/live_engine.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "engine/engine.h"
#include "engine/formats/gguf/context.h"
#include "engine/formats/gguf/model_file.h"
#include "engine/protocol/codec.h"
#include "sim/live/simulated_host.h"

namespace varve::sim {
namespace {

constexpr Duration kBusyTick = 1ms;
// Also the most that the virtual clock catches up at once, so that input is never long unseen.
constexpr Duration kIdleTick = 100ms;
constexpr double kEndChance = 1.0 / 300;

// What the server has sent and the engine has not yet read.
struct Inbox {
  std::string bytes;
  bool closed = false;
  WaitQueue readers;

  void fill_from(ByteStream& link, Wait wait) {
    std::array<char, 65536> block;
    const Result<size_t> count = link.read_some(std::as_writable_bytes(std::span(block)), wait);
    if (count.is(ErrorCode::timed_out)) return;
    if (count.ok()) bytes.append(block.data(), *count);
    closed = !count.ok();
    readers.wake_all();
  }
};

// The real link, for a simulated process. It never blocks the thread that runs the machine.
class BridgedLink final : public ByteStream {
 public:
  BridgedLink(Process& process, ByteStream& real, Inbox& inbox)
      : process_(process), real_(real), inbox_(inbox) {}

  Result<size_t> read_some(std::span<std::byte> into, Wait wait) override {
    process_.enter_wait("read");
    const auto ready = [&] { return inbox_.closed || !inbox_.bytes.empty(); };
    if (!process_.wait_until(inbox_.readers, wait, ready)) return wait_expired(wait);
    if (inbox_.bytes.empty()) return Error{ErrorCode::closed, "the connection is closed"};
    const size_t count = std::min(into.size(), inbox_.bytes.size());
    std::memcpy(into.data(), inbox_.bytes.data(), count);
    inbox_.bytes.erase(0, count);
    return count;
  }

  Result<size_t> write_some(std::span<const std::byte> bytes, Wait wait) override {
    process_.enter_wait("write");
    while (true) {
      Result<size_t> count = real_.write_some(bytes, {wait.what, Instant()});
      const Instant now = process_.scheduler().now();
      if (!count.is(ErrorCode::timed_out) || now >= wait.deadline) return count;
      process_.sleep({wait.what, std::min(wait.deadline, now + kBusyTick)});
    }
  }

  void shutdown() noexcept override {
    real_.shutdown();
    inbox_.bytes.clear();
    inbox_.closed = true;
    inbox_.readers.wake_all();
  }

 private:
  Process& process_;
  ByteStream& real_;
  Inbox& inbox_;
};

// Leaves the message in the inbox, for the engine.
Result<EngineOptions> peek_at_options(Runtime& real, ByteStream& link, Inbox& inbox) {
  const Wait wait = real.within(60s, "the options");
  while (!inbox.closed && real.now() < wait.deadline) {
    inbox.fill_from(link, wait);
    wire::Decoder<wire::ToEngine> decoder;
    decoder.feed(bytes_of(inbox.bytes));
    VARVE_ASSIGN(const auto message, decoder.next());
    if (!message) continue;
    if (const auto* configure = std::get_if<wire::Configure>(&*message)) return configure->options;
    break;
  }
  return Error{ErrorCode::closed, "the server sent no options"};
}

// So that answers end by themselves. If the model cannot be read, the engine will say so.
std::optional<AnswerEnd> answer_end_of(FileSystem& files, const std::string& model) {
  const auto file = gguf::open_model(files, model);
  if (!file.ok()) return std::nullopt;
  const auto token = file->metadata.integer("tokenizer.ggml.eos_token_id");
  if (!token.ok()) return std::nullopt;
  return AnswerEnd{static_cast<int32_t>(*token), kEndChance};
}

void follow_the_real_clock(Runtime& real, ByteStream& link, Inbox& inbox, Machine& machine,
                           const Process& engine) {
  Scheduler& scheduler = machine.scheduler();
  Instant target = scheduler.now();
  for (Instant before = real.now(); !engine.exited();) {
    const Instant now = real.now();
    target += std::min(now - std::exchange(before, now), kIdleTick);
    machine.run_until_exit(engine, target);
    const bool idle = scheduler.now() < target && !engine.exited();
    if (idle) {  // time passes only towards a timer
      scheduler.at(target, [] {});
      machine.run_until_exit(engine, target);
    }
    const Wait tick = real.within(idle && !inbox.closed ? kIdleTick : kBusyTick, "the next tick");
    if (inbox.closed) {
      real.sleep(tick);
    } else {
      inbox.fill_from(link, tick);
    }
  }
}

Result<int> run(Runtime& real, const std::string& profile_name, ParentLink& parent) {
  Inbox inbox;
  VARVE_ASSIGN(Profile profile, load_profile(real.files(), profile_name));
  VARVE_ASSIGN(const EngineOptions options, peek_at_options(real, *parent.link, inbox));
  real.log(LogLevel::warning, "machine_simulated",
           fmt::format(
               "the machine '{}' is simulated: speeds are estimates, and answers are random tokens",
               profile.name),
           {{"profile", profile.name}});
  if (const auto caveat = caveat_of(profile))
    real.log(LogLevel::warning, "machine_simulated", *caveat, {{"profile", profile.name}});
  SimulatedHost host(real, std::move(profile), answer_end_of(real.files(), options.model));
  const Process& engine = host.start(run_engine, [&](Process& process) {
    for (const auto& memory : parent.shared) process.ram().used_bytes += memory->bytes().size();
    return ParentLink{std::make_unique<BridgedLink>(process, *parent.link, inbox),
                      std::move(parent.shared)};
  });
  follow_the_real_clock(real, *parent.link, inbox, host.machine(), engine);
  return host.finish(engine);
}

// The cache lies in this machine's RAM, and counts against the simulated one's. It must fit both.
void fit_conversation_cache(Runtime& runtime, const Profile& profile, EngineOptions& options) {
  Result<gguf::ModelFile> file = gguf::open_model(runtime.files(), options.model);
  if (!file.ok()) file = gguf::ModelFile();  // it has yet to be pulled
  MemoryReading ram = runtime.read_memory();
  ram.available_bytes = std::min(ram.available_bytes, profile.usable_ram_bytes());
  options.conversation_cache_mib = gguf::conversation_cache_mib(*file, options, ram);
}

}  // namespace

int run_live_engine(Runtime& real, const std::string& profile) {
  Result<ParentLink> parent = real.take_parent_link();
  if (!parent.ok()) {
    real.log(LogLevel::error, "engine_without_server", parent.error().message);
    return 1;
  }
  const Result<int> status = run(real, profile, *parent);
  if (status.ok()) return *status;
  const std::string frame = wire::encode(wire::Fatal{status.error(), true});
  (void)write_all(*parent->link, bytes_of(frame), real.within(10s, "the server to read"));
  return 1;
}

void adjust_to_profile(Runtime& runtime, Options& options) {
  const DeviceChoice& device = options.engine.device;
  if (!device.is_simulated()) return;
  // The engine says what is wrong with a profile.
  if (const auto profile = load_profile(runtime.files(), device.simulated_profile); profile.ok()) {
    fit_conversation_cache(runtime, *profile, options.engine);
  }
  if (options.server.slot_save_path.empty()) return;
  runtime.log(LogLevel::warning, "option_ignored",
              "--slot-save-path is ignored: a simulated machine keeps no files",
              {{"option", "slot-save-path"}});
  options.server.slot_save_path.clear();
}

}  // namespace varve::sim
