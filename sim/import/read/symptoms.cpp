#include "sim/import/read/symptoms.h"

#include <array>

namespace varve::importer {
namespace {

constexpr int64_t kAccessViolation = 0xC0000005;

// The first that matches counts.
constexpr auto kMessages = std::to_array<std::pair<std::string_view, Symptom>>({
    {"did not finish within|never rang|timed out at layer|reported: .*completed nothing",
     Symptom::stuck_gpu},
    {"no progress for|stall report|the engine completed (nothing|under)", Symptom::stall},
    {"(?i)(instantiate|graph|capture).{0,40}out of memory", Symptom::graph_out_of_memory},
    {"(?i)out of (device )?memory|OutOfDeviceMemory|bad_alloc|cannot allocate",
     Symptom::out_of_memory},
    {"(CUDA|ROCm|HIP) error|DeviceLost|device is lost|reset the GPU", Symptom::device_error},
    {R"(signal: killed|SIGKILL|\bKilled\b)", Symptom::killed},
    {R"((?i)segmentation fault|SIG(SEGV|BUS|ILL|FPE|ABRT)|signal: aborted|GGML_ASSERT|\bAborted\b)",
     Symptom::crash},
});

Symptom symptom_of(Patterns& patterns, std::string_view message, Count exit_code) {
  for (const auto& [pattern, symptom] : kMessages) {
    if (patterns.find(pattern, message)) return symptom;
  }
  if (exit_code == -9 || exit_code == 137) return Symptom::killed;
  if (exit_code == -11 || exit_code == 139 || exit_code == kAccessViolation) return Symptom::crash;
  return Symptom::exit;
}

}  // namespace

Failure failure_from(Patterns& patterns, std::string_view message, Count exit_code) {
  Failure failure{.symptom = symptom_of(patterns, message, exit_code), .exit_code = exit_code};
  if (patterns.find(R"(reading (the|a) prompt|\bprefill\b|a prompt window)", message)) {
    failure.stage = "prefill";
  } else if (patterns.find(R"(verify|\bdecode\b)", message)) {
    failure.stage = "decode";
  }
  if (const auto layer = patterns.find(R"(layer (\d{1,3})\b)", message))
    failure.layer = layer->count(1);
  if (const auto token = patterns.find("(?:from token|up to token|position) <n>", message)) {
    failure.position = token->tokens(1);
  }
  return failure;
}

void merge_failure(Failure& failure, const Failure& other) {
  failure.symptom = std::min(failure.symptom, other.symptom);
  if (failure.stage.empty()) failure.stage = other.stage;
  fill_in(failure.exit_code, other.exit_code);
  fill_in(failure.layer, other.layer);
  fill_in(failure.position, other.position);
}

}  // namespace varve::importer
