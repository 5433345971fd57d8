#include "engine/formats/convert/pre_tokenizer.h"

namespace varve::convert {
namespace {

struct Known {
  std::string_view name;
  std::string_view steps;  // as describe_step gives them
};

constexpr auto kKnown = std::to_array<Known>({
    {"gpt-2", "words;"},
    {"smollm", "digits;words;"},
    {"llama-bpe", R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
                  R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+;bytes;)"},
    {"qwen2", R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
              R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+;bytes;)"},
    {"qwen35", R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}|)"
               R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+;bytes;)"},
});

std::string describe_step(const Field& step) {
  const std::string type = step["type"].text();
  if (type == "ByteLevel" && step["add_prefix_space"].boolean() == false) {
    return step["use_regex"].boolean() == false ? "bytes" : "words";
  }
  if (type == "Digits" && step["individual_digits"].boolean() == true) return "digits";
  const Field pattern = step["pattern"]["Regex"];
  if (type == "Split" && pattern.is_text() && step["behavior"].text() == "Isolated" &&
      step["invert"].boolean() != true) {
    return pattern.text();
  }
  return "other";
}

}  // namespace

std::vector<Field> steps_of(const Field& stage, std::string_view list_key) {
  if (!stage.present()) return {};
  return stage["type"].text() == "Sequence" ? stage[list_key].items() : std::vector{stage};
}

Result<std::string> pre_tokenizer_name(const Field& tokenizer) {
  std::string steps;
  for (const Field& step : steps_of(tokenizer["pre_tokenizer"], "pretokenizers")) {
    steps += describe_step(step) + ";";
  }
  const auto* known = std::ranges::find(kKnown, steps, &Known::steps);
  if (known == kKnown.end()) {
    return Error{ErrorCode::unsupported,
                 "its pre-tokenizer is not one of gpt-2, smollm, llama-bpe, qwen2 and qwen35"};
  }
  // The name implies the normalizer: Qwen's have NFC, and the others none.
  for (const Field& step : steps_of(tokenizer["normalizer"], "normalizers")) {
    if (step["type"].text() != "NFC" || !known->name.starts_with("qwen")) {
      return make_error(ErrorCode::unsupported, "its normalizer is not the one that goes with {}",
                        known->name);
    }
  }
  return std::string(known->name);
}

}  // namespace varve::convert
