#include "sim/run/solo.h"

#include "engine/engine.h"
#include "engine/protocol/codec.h"
#include "server/pictures/file.h"
#include "sim/clients/pictures.h"
#include "sim/device/hardware.h"

namespace varve::sim {
namespace {

// Of `options`, only what is meant to change answers.
EngineOptions plain_options(const EngineRequest& request, const EngineOptions& options) {
  EngineOptions plain;
  plain.model = options.model;
  plain.kv = options.kv;
  plain.rope_scaling = options.rope_scaling;
  plain.rope_scale = options.rope_scale;
  if (!request.submit.pictures.empty()) plain.mmproj = options.mmproj;
  plain.max_picture_tokens = options.max_picture_tokens;
  plain.max_context = request.submit.prompt_tokens + request.submit.max_tokens;
  plain.device.kind = DeviceKind::cpu;
  plain.parallel = 1;
  plain.prefill = 64;
  plain.spec = 0;
  plain.conversation_cache_mib = 0;
  plain.conversation_cache_disk_mib = 0;
  return plain;
}

// From the client's own file, so that a mix-up in the server shows too.
Result<std::vector<uint8_t>> pixels_of(const wire::Picture& picture, pictures::Scale scale) {
  for (int64_t number = 1; number <= kPictures; ++number) {
    VARVE_ASSIGN(const pictures::File file, pictures::read_data_url(picture_url(number), scale));
    Budget budget;
    if (file.hash_low == picture.hash_low) return pictures::decode(file, scale, budget);
  }
  return Error{ErrorCode::not_found, "no client has sent this picture"};
}

Status generate(Runtime& runtime, const EngineRequest& request, const EngineOptions& options,
                int32_t token_side, std::vector<wire::Token>& tokens) {
  VARVE_ASSIGN(const auto progress, runtime.create_shared_memory(wire::kProgressBytes));
  VARVE_ASSIGN(const auto engine, runtime.start_child({{"engine"}, {progress.get()}}));
  const Wait wait = runtime.within(1h, "the engine");
  wire::Submit submit = request.submit;
  submit.safe_mode = false;
  submit.session = {};
  const std::string frames = wire::encode(wire::Configure{options}) + wire::encode(submit);
  VARVE_TRY(write_all(engine->link(), bytes_of(frames), wait));
  wire::Decoder<wire::FromEngine> decoder;
  while (tokens.size() < request.tokens.size()) {
    VARVE_ASSIGN(const wire::FromEngine message, decoder.read(engine->link(), wait));
    if (const auto* token = std::get_if<wire::Token>(&message)) tokens.push_back(*token);
    if (const auto* wanted = std::get_if<wire::PixelsWanted>(&message)) {
      const pictures::Scale scale{token_side, static_cast<int32_t>(options.max_picture_tokens)};
      wire::Pixels pixels{wanted->id, wanted->index};
      VARVE_ASSIGN(pixels.bytes, pixels_of(submit.pictures[wanted->index], scale));
      VARVE_TRY(write_all(engine->link(), bytes_of(wire::encode(pixels)), wait));
    }
  }
  return {};
}

}  // namespace

std::map<RequestKey, std::vector<wire::Token>> run_cold_and_alone(
    const History& history, const ModelFiles& model, const Models& models,
    const std::function<void()>& heartbeat) {
  Machine machine({.scheduling = {Scheduling::Order::fifo, /*switch_chance=*/0},
                   .network = {.split_chance = 0},
                   .sparse_above_bytes = 0,
                   .stacks = models.stacks()});
  Hardware hardware(machine.scheduler(), {.profile = *find_profile("cpu-only"), .late_chance = 0});
  model.install_on(machine.disk());
  machine.child_program = [&](Runtime& runtime, Process& process, const auto& /*arguments*/) {
    return run_engine(runtime, *hardware.provider(process));
  };
  std::map<RequestKey, std::vector<wire::Token>> tokens;
  for (const auto& entry : history.requests) {
    const EngineRequest& request = entry.second;
    if (request.tokens.empty()) continue;
    if (heartbeat) heartbeat();
    const EngineOptions options = plain_options(request, history.options.engine);
    machine.run_until_exit(
        machine.start("solo", Tasking::coroutines, [&](Runtime& runtime, Process&) {
          return generate(runtime, request, options, model.token_side, tokens[entry.first]).ok()
                     ? 0
                     : 1;
        }));
    machine.power_off();
  }
  return tokens;
}

}  // namespace varve::sim
