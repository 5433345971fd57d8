#include "server/config/llama_flags.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "engine/protocol/values.h"

namespace varve::config {
namespace {

enum class Takes { value, nothing, maybe_switch };
enum class Becomes { words, sampling, nothing };

struct LlamaFlag {
  std::string_view names;  // each between spaces
  Takes takes;
  Becomes becomes;
  // varve's words, with {} for the value; or a field of --sampling; or why there is no such flag.
  std::string_view text;
  std::string_view only_value;  // if the row is for one value
};

constexpr std::string_view kPlacement =
    "varve places the weights by itself; --vram-limit-mib caps its VRAM";
constexpr std::string_view kAlwaysOn = "it is always on";
constexpr std::string_view kByItself = "varve settles this by itself";
constexpr std::string_view kInRequests = "it is a field of each request";
constexpr std::string_view kNoSampler = "varve has no such sampler";

// The first row that fits counts.
constexpr auto kLlamaFlags = std::to_array<LlamaFlag>({
    {" -m -hf -hfr --hf-repo -mu --model-url ", Takes::value, Becomes::words, "--model {}"},
    {" -hff --hf-file ", Takes::value, Becomes::nothing, "name the model as OWNER/REPO/FILE.gguf"},
    {" -hft --hf-token ", Takes::value, Becomes::nothing, "set HF_TOKEN"},
    {" -a --alias ", Takes::value, Becomes::words, "--model-name {}"},
    {" -c --ctx-size ", Takes::value, Becomes::words, "--max-context {}"},
    {" -np ", Takes::value, Becomes::nothing, "varve runs 4 requests at once (--parallel)", "-1"},
    {" -np ", Takes::value, Becomes::words, "--parallel {}"},
    {" -t --threads ", Takes::value, Becomes::words, "--pool-workers auto", "-1"},
    {" -t --threads ", Takes::value, Becomes::words, "--pool-workers {}"},
    {" -ub --ubatch-size ", Takes::value, Becomes::words, "--prefill {}"},
    {" -b --batch-size -tb --threads-batch --threads-http --cache-reuse --keep --numa --prio "
     "--poll -lm --load-mode -ctxcp --ctx-checkpoints --swa-checkpoints --reasoning-format -sps "
     "--slot-prompt-similarity ",
     Takes::value, Becomes::nothing, kByItself},
    {" --mlock --mmap --no-mmap --no-warmup --swa-full -kvu --kv-unified -nkvo --no-kv-offload ",
     Takes::nothing, Becomes::nothing, kByItself},
    {" -ngl --gpu-layers --n-gpu-layers ", Takes::value, Becomes::words, "--device cpu", "0"},
    {" -ngl --gpu-layers --n-gpu-layers -ot --override-tensor -ncmoe --n-cpu-moe --moe-cache-mib "
     "-fitc --fit-ctx ",
     Takes::value, Becomes::nothing, kPlacement},
    {" -cmoe --cpu-moe -fit --fit ", Takes::maybe_switch, Becomes::nothing, kPlacement},
    {" -fitt --fit-target ", Takes::value, Becomes::words, "--vram-reserve-mib {}"},
    {" -mg --main-gpu ", Takes::value, Becomes::words, "--gpu {}"},
    {" -dev ", Takes::value, Becomes::nothing, "--device and --gpu choose where it runs"},
    {" -sm --split-mode ", Takes::value, Becomes::words, "--layer-split off", "none"},
    {" -sm --split-mode -ts --tensor-split ", Takes::value, Becomes::words, "--layer-split auto"},
    {" -ctk --cache-type-k -ctv --cache-type-v ", Takes::value, Becomes::words, "--kv fp32", "f32"},
    {" -ctk --cache-type-k -ctv --cache-type-v ", Takes::value, Becomes::words, "--kv fp16", "f16"},
    {" -ctk --cache-type-k -ctv --cache-type-v ", Takes::value, Becomes::words, "--kv fp16",
     "bf16"},
    {" -ctk --cache-type-k -ctv --cache-type-v ", Takes::value, Becomes::words, "--kv int8"},
    {" -cram --cache-ram ", Takes::value, Becomes::words, "--conversation-cache-mib auto", "-1"},
    {" -cram --cache-ram ", Takes::value, Becomes::words, "--conversation-cache-mib {}"},
    {" --jinja -fa --flash-attn -cb --cont-batching --metrics --props --cache-prompt --webui --ui "
     "--no-context-shift ",
     Takes::maybe_switch, Becomes::nothing, kAlwaysOn},
    {" --no-jinja --no-webui --no-ui --context-shift -v --verbose --log-disable --offline ",
     Takes::nothing, Becomes::nothing, "varve has no such switch"},
    {" --embedding --embeddings --rerank --reranking ", Takes::nothing, Becomes::nothing,
     "varve only generates text"},
    {" --chat-template --chat-template-file ", Takes::value, Becomes::nothing,
     "--chat-format chooses how conversations are written"},
    {" --chat-template-kwargs ", Takes::value, Becomes::nothing,
     "requests may have chat_template_kwargs; --reasoning-effort sets the default for thinking"},
    {" -rea --reasoning ", Takes::value, Becomes::words, "--reasoning-effort none", "off"},
    {" -rea --reasoning ", Takes::value, Becomes::words, "--reasoning-effort auto"},
    {" --reasoning-budget ", Takes::value, Becomes::words, "--reasoning-effort none", "0"},
    {" --reasoning-budget ", Takes::value, Becomes::words, "--reasoning-budget-tokens 0", "-1"},
    {" --reasoning-budget ", Takes::value, Becomes::words, "--reasoning-budget-tokens {}"},
    {" --temp --temperature ", Takes::value, Becomes::sampling, "temperature"},
    {" --top-k ", Takes::value, Becomes::sampling, "top_k"},
    {" --top-p ", Takes::value, Becomes::sampling, "top_p"},
    {" --min-p ", Takes::value, Becomes::sampling, "min_p"},
    {" --repeat-penalty ", Takes::value, Becomes::sampling, "repeat_penalty"},
    {" --presence-penalty ", Takes::value, Becomes::sampling, "presence_penalty"},
    {" --frequency-penalty ", Takes::value, Becomes::sampling, "frequency_penalty"},
    {" -s --seed -n --predict --n-predict -l --logit-bias -j --json-schema -r --reverse-prompt ",
     Takes::value, Becomes::nothing, kInRequests},
    {" --samplers --mirostat --typical --dry-multiplier --xtc-probability --top-nsigma "
     "--repeat-last-n ",
     Takes::value, Becomes::nothing, kNoSampler},
    {" -mm ", Takes::value, Becomes::words, "--mmproj {}"},
    {" --no-mmproj ", Takes::nothing, Becomes::words, "--vision off"},
    {" --no-mmproj-offload ", Takes::nothing, Becomes::words, "--vision cpu"},
    {" --image-max-tokens ", Takes::value, Becomes::words, "--max-picture-tokens {}"},
    {" -md --model-draft --spec-draft-model ", Takes::value, Becomes::nothing,
     "varve drafts with the model's MTP layer (--mtp FILE), not with a second model"},
    {" --spec-type --draft-max --spec-draft-n-max ", Takes::value, Becomes::nothing,
     "drafts are on; --spec N drafts up to N - 1 tokens"},
    {" --draft-p-min --spec-draft-p-min ", Takes::value, Becomes::words, "--spec-min-p {}"},
    {" --sleep-idle-seconds ", Takes::value, Becomes::words, "--idle-unload-s 0", "-1"},
    {" --sleep-idle-seconds ", Takes::value, Becomes::words, "--idle-unload-s {}"},
    {" -to --timeout ", Takes::value, Becomes::words, "--client-timeout-s {}"},
    {" --api-key-file ", Takes::value, Becomes::nothing, "put api_key in the file of --config"},
    {" --log-file ", Takes::value, Becomes::nothing, "the log goes to standard error"},
    {" --ssl-key-file --ssl-cert-file ", Takes::value, Becomes::nothing, "TLS needs a proxy"},
});

// Without a value, the flag's first row.
const LlamaFlag* find_llama_flag(std::string_view name, std::optional<std::string_view> value) {
  const std::string word = fmt::format(" {} ", name);
  const auto found = std::ranges::find_if(kLlamaFlags, [&](const LlamaFlag& flag) {
    return flag.names.find(word) != std::string_view::npos &&
           (!value || flag.only_value.empty() || flag.only_value == value);
  });
  return found == kLlamaFlags.end() ? nullptr : &*found;
}

bool is_value_of(const LlamaFlag& flag, const std::string& word) {
  if (flag.takes == Takes::maybe_switch) return word == "auto" || parse_switch(word).ok();
  return flag.takes == Takes::value && (!word.starts_with('-') || parse_number(word).ok());
}

std::string for_shell(const std::string& word) {
  if (word.find_first_of(" \t\"'`$&|;<>()[]{}*?!#\\") == std::string::npos) return word;
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + "'";
}

}  // namespace

Status refuse_llama_flags(const std::vector<std::string>& words) {
  std::string lines;
  std::string replacement;
  nlohmann::ordered_json sampling;
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t equals = words[i].find('=');
    const std::string name = words[i].substr(0, equals);
    const LlamaFlag* flag = name.starts_with('-') ? find_llama_flag(name, std::nullopt) : nullptr;
    if (flag == nullptr) continue;
    std::string value = equals == std::string::npos ? "" : words[i].substr(equals + 1);
    if (value.empty() && i + 1 < words.size() && is_value_of(*flag, words[i + 1])) {
      value = words[++i];
    }
    flag = find_llama_flag(name, value);
    std::string meaning = fmt::format("leave it out: {}", flag->text);
    if (flag->becomes == Becomes::words) {
      meaning = fmt::format(fmt::runtime(flag->text), value.empty() ? "VALUE" : for_shell(value));
      if (replacement.find(meaning) == std::string::npos) replacement += " " + meaning;
    } else if (flag->becomes == Becomes::sampling) {
      meaning = fmt::format("\"{}\" in --sampling", flag->text);
      if (const Result<int64_t> whole = parse_integer(value); whole.ok()) {
        sampling[flag->text] = *whole;
      } else if (const Result<double> number = parse_number(value); number.ok()) {
        sampling[flag->text] = *number;
      }
    }
    lines += fmt::format("\n  {:<19} {}", name, meaning);
  }
  if (lines.empty()) return {};
  if (!sampling.empty()) replacement += " --sampling " + for_shell(sampling.dump());
  if (!replacement.empty()) lines += "\nIn their place, write:" + replacement;
  return Error{ErrorCode::invalid_input, "these flags are llama.cpp's. In varve:" + lines};
}

}  // namespace varve::config
