#include "server/chat/model_sampling.h"

namespace varve::chat {

wire::Sampling SamplingChoices::over(wire::Sampling defaults) const {
  const auto set = [](auto& field, const auto& given) {
    if (given) field = static_cast<std::remove_reference_t<decltype(field)>>(*given);
  };
  if (temperature == 0) {
    defaults.presence_penalty = 0;
    defaults.frequency_penalty = 0;
    defaults.repeat_penalty = 1;
  }
  set(defaults.seed, seed);
  set(defaults.temperature, temperature);
  set(defaults.top_k, top_k);
  set(defaults.top_p, top_p);
  set(defaults.min_p, min_p);
  set(defaults.presence_penalty, presence_penalty);
  set(defaults.frequency_penalty, frequency_penalty);
  set(defaults.repeat_penalty, repeat_penalty);
  defaults.logit_bias = logit_bias;
  return defaults;
}

SamplingChoices read_file_sampling(const gguf::Metadata& metadata,
                                   std::vector<std::string>& warnings) {
  const auto read = [&](std::string_view name, double low, double high) -> std::optional<double> {
    const std::string key = fmt::format("general.sampling.{}", name);
    if (!metadata.has(key)) return std::nullopt;
    const Result<int64_t> whole = metadata.integer(key);
    const Result<double> number = whole.ok() ? static_cast<double>(*whole) : metadata.number(key);
    if (number.ok() && *number >= low && *number <= high) return *number;
    warnings.push_back(fmt::format("the model's {} has a value that varve cannot follow", key));
    return std::nullopt;
  };
  SamplingChoices choices{.temperature = read("temp", 0, 100),
                          .top_p = read("top_p", 0, 1),
                          .min_p = read("min_p", 0, 1),
                          .repeat_penalty = read("penalty_repeat", 0.01, 100)};
  if (const auto top_k = read("top_k", -1, INT32_MAX)) {
    choices.top_k = std::max<int64_t>(static_cast<int64_t>(*top_k), 0);
  }
  if (read("penalty_last_n", -1, INT32_MAX) == 0) choices.repeat_penalty.reset();
  // Samplers that varve lacks, which 0 switches off.
  for (const char* name : {"xtc_probability", "mirostat"}) read(name, 0, 0);
  return choices;
}

wire::Sampling advised_sampling(std::string_view family, bool reasons) {
  if (family == "llama3") return {.temperature = 0.6F, .top_p = 0.9F};
  // llama.cpp's defaults.
  if (family == "other") return {.temperature = 0.8F, .top_k = 40, .top_p = 0.95F, .min_p = 0.05F};
  wire::Sampling sampling{.temperature = 0.7F, .top_k = 20, .top_p = 0.8F};
  if (reasons) {
    sampling.temperature = family == "qwen3" ? 0.6F : 1.0F;
    sampling.top_p = 0.95F;
  }
  if (family == "qwen3.5" || (family == "flash-next" && !reasons)) sampling.presence_penalty = 1.5F;
  return sampling;
}

}  // namespace varve::chat
