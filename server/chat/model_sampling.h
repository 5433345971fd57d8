// How a model should be sampled where neither the request nor --sampling says.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/formats/gguf/metadata.h"
#include "engine/protocol/messages.h"

namespace varve::chat {

// What one source sets: a model's file, --sampling, or a request.
struct SamplingChoices {
  std::optional<int64_t> seed;
  std::optional<double> temperature;
  std::optional<int64_t> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<double> presence_penalty;
  std::optional<double> frequency_penalty;
  std::optional<double> repeat_penalty;
  std::vector<wire::LogitBias> logit_bias;

  void drop_penalties() {
    presence_penalty = frequency_penalty = 0;
    repeat_penalty = 1;
  }

  // A temperature of 0 asks for the likeliest tokens, so it drops the penalties of `defaults`.
  wire::Sampling over(wire::Sampling defaults) const;
};

// The keys general.sampling.*. Each that cannot be obeyed adds a warning.
SamplingChoices read_file_sampling(const gguf::Metadata& metadata,
                                   std::vector<std::string>& warnings);

// What the makers of a family of models advise; see Format::family().
wire::Sampling advised_sampling(std::string_view family, bool reasons);

}  // namespace varve::chat
