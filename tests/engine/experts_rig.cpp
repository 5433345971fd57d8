#include "tests/engine/experts_rig.h"

#include <numeric>

#include "engine/protocol/options.h"

namespace varve::experts {

Session::Session(Runtime& runtime_of_process, LoadedModel& model)
    : runtime(runtime_of_process), executor(model.executor()) {
  std::vector<int32_t> pages(executor.plan().pages / 2);
  for (const int32_t slot : {0, 1}) {
    std::iota(pages.begin(), pages.end(), slot * pages.size());
    executor.map_pages(slot, 0, pages);
  }
}

void Session::read(int32_t slot, int32_t tokens, bool others_decode) {
  read_layers(slot, tokens, [&](int32_t /*layer*/) { decode(1 - slot, others_decode ? 1 : 0); });
}

void Session::read_with_a_pause(int32_t slot, int32_t tokens,
                                const std::function<void()>& meanwhile) {
  read_layers(slot, tokens, [&](int32_t layer) {
    if (layer != 1) return;
    paused_rows_ = tokens;
    meanwhile();
    paused_rows_ = 0;
  });
}

void Session::read_layers(int32_t slot, int32_t tokens,
                          const std::function<void(int32_t)>& before_layer) {
  Random random(tokens);
  tokens_[slot].resize(tokens);
  for (int32_t& token : tokens_[slot]) token = static_cast<int32_t>(random.below(256));
  executor.begin_sequence(slot, tokens_[slot]);
  const int32_t chunk = executor.plan().layout.capacity.prefill_rows;
  for (int32_t first = 0; first < tokens; first += chunk) {
    std::vector<ops::Row> rows;
    for (int32_t at = first; at < std::min(first + chunk, tokens); ++at) {
      rows.push_back({tokens_[slot][at], at, slot});
    }
    for (int32_t layer = 0; layer < executor.plan().footprint.shape.layers; ++layer) {
      before_layer(layer);
      must(executor.prefill(rows, layer, 1, {}, paused_rows_));
    }
  }
  accept(slot, must(executor.sample_chunk(next_sample(slot))).front());
}

void Session::decode(int32_t slot, int32_t steps) {
  for (int32_t step = 0; step < steps; ++step) {
    const ops::Row row{tokens_[slot].back(), static_cast<int32_t>(tokens_[slot].size()) - 1, slot};
    accept(slot, must(executor.decode({&row, 1}, next_sample(slot), step % 5 != 4)).front());
  }
}

void Session::idle(Duration duration) {
  for (Duration passed{}; passed < duration; passed += 2s) {
    runtime.sleep(runtime.within(2s, "work"));
    if (executor.tiers() != nullptr) must(executor.tiers()->while_idle());
  }
}

SampleInput Session::next_sample(int32_t slot) const {
  return {{{.position = static_cast<int32_t>(tokens_[slot].size()), .temperature = 1}}};
}

void Session::accept(int32_t slot, const ops::Sampled& sample) {
  if (sample.non_finite > 0) throw std::runtime_error("the logits are not finite");
  tokens_[slot].push_back(sample.chosen.token);
  logit_hashes.push_back(sample.logit_hash);
}

sim::HardwareSpec Rig::small() {
  return {.profile = must(sim::find_profile("small")), .late_chance = 0.1, .longest_lateness = 5ms};
}

Rig::Rig(const synth::Recipe& recipe, const sim::HardwareSpec& spec, uint64_t seed)
    : SimulatedHardware(spec, seed) {
  machine.on_log = [this](const sim::LogLine& line) {
    log += line.event;
    for (const LogField& field : line.fields) log += " " + field.key + "=" + field.value_text();
    log += "\n";
    if (on_log) on_log(line.event);
  };
  run([&](Runtime& runtime, DeviceProvider&) {
    model_ = must(synth::write_model(runtime.files(), "/model.gguf", recipe));
  });
}

std::vector<uint64_t> Rig::serve(const std::vector<std::string>& settings,
                                 const std::function<void(Session&)>& script) {
  Options options{.engine = {.model = model_, .max_context = 256, .prefill = 48, .parallel = 2}};
  for (const std::string& setting : settings) must(set_option(options, setting));
  options.engine.kv_tokens = 2 * options.engine.max_context;
  log.clear();
  std::vector<uint64_t> hashes;
  run([&](Runtime& runtime, DeviceProvider& devices) {
    const auto memory = must(runtime.allocate(wire::kProgressBytes));
    wire::ProgressWriter progress(memory->bytes());
    LoadedModel model;
    must(model.load({runtime, progress, 20s}, devices, options.engine));
    Session session(runtime, model);
    script(session);
    must(model.settle());
    hashes = session.logit_hashes;
  });
  EXPECT_EQ(violations(), "") << log;
  EXPECT_EQ(hardware.live_buffers(), 0);
  return hashes;
}

}  // namespace varve::experts
