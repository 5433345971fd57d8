#include "engine/formats/convert/pre_tokenizer.h"

#include "engine/formats/convert/json_fields.h"

namespace varve::convert {
namespace {

using nlohmann::json;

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

std::string describe_step(const json& step) {
  const json& type = member(step, "type");
  if (type == "ByteLevel" && member(step, "add_prefix_space") == false) {
    return member(step, "use_regex") == false ? "bytes" : "words";
  }
  if (type == "Digits" && member(step, "individual_digits") == true) return "digits";
  const json& pattern = member(member(step, "pattern"), "Regex");
  if (type == "Split" && pattern.is_string() && member(step, "behavior") == "Isolated" &&
      member(step, "invert") != true) {
    return pattern;
  }
  return "other";
}

}  // namespace

std::vector<const json*> steps_of(const json& stage, std::string_view list_key) {
  if (stage.is_null()) return {};
  if (member(stage, "type") != "Sequence") return {&stage};
  std::vector<const json*> steps;
  for (const json& step : member(stage, list_key)) steps.push_back(&step);
  return steps;
}

Result<std::string> pre_tokenizer_name(const json& tokenizer) {
  std::string steps;
  for (const json* step : steps_of(member(tokenizer, "pre_tokenizer"), "pretokenizers")) {
    steps += describe_step(*step) + ";";
  }
  const auto* known = std::ranges::find(kKnown, steps, &Known::steps);
  if (known == kKnown.end()) {
    return Error{ErrorCode::unsupported,
                 "its pre-tokenizer is not one of gpt-2, smollm, llama-bpe, qwen2 and qwen35"};
  }
  // The name implies the normalizer: Qwen's have NFC, and the others none.
  for (const json* step : steps_of(member(tokenizer, "normalizer"), "normalizers")) {
    if (member(*step, "type") != "NFC" || !known->name.starts_with("qwen")) {
      return make_error(ErrorCode::unsupported, "its normalizer is not the one that goes with {}",
                        known->name);
    }
  }
  return std::string(known->name);
}

}  // namespace varve::convert
