#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/formats/synth/synth.h"
#include "engine/loaded_model.h"
#include "tests/support/simulated_hardware.h"

namespace varve::experts {

// A loaded model with two slots, whose steps a test orders itself.
class Session {
 public:
  Session(Runtime& runtime_of_process, LoadedModel& model);

  // Reads a prompt a layer at a time. With `others_decode`, the other slot decodes in between.
  void read(int32_t slot, int32_t tokens, bool others_decode = false);
  // Reads one chunk, and calls `meanwhile` after its first layer.
  void read_with_a_pause(int32_t slot, int32_t tokens, const std::function<void()>& meanwhile);
  void decode(int32_t slot, int32_t steps);
  // As the engine does between requests.
  void idle(Duration duration);

  Runtime& runtime;
  Executor& executor;
  std::vector<uint64_t> logit_hashes;  // of all that was sampled

 private:
  void read_layers(int32_t slot, int32_t tokens, const std::function<void(int32_t)>& before_layer);
  SampleInput next_sample(int32_t slot) const;
  void accept(int32_t slot, const ops::Sampled& sample);

  std::vector<int32_t> tokens_[2];
  int32_t paused_rows_ = 0;
};

// A simulated machine with a model on its disk.
class Rig : public SimulatedHardware {
 public:
  explicit Rig(const synth::Recipe& recipe, const sim::HardwareSpec& spec = small(),
               uint64_t seed = 1);
  static sim::HardwareSpec small();

  // In a new process. `settings` are KEY=VALUE. Returns the session's logit hashes.
  std::vector<uint64_t> serve(const std::vector<std::string>& settings,
                              const std::function<void(Session&)>& script);

  std::string log;  // a line for each event: "NAME KEY=VALUE ..."
  std::function<void(const std::string& event)> on_log;

 private:
  std::string model_;
};

}  // namespace varve::experts
