#include "engine/formats/convert/tokenizer.h"

#include <algorithm>

#include "engine/formats/convert/json_fields.h"
#include "engine/formats/convert/pre_tokenizer.h"
#include "engine/formats/gguf/vocabulary.h"

namespace varve::convert {
namespace {

using gguf::TokenKind;
using nlohmann::json;

constexpr uint64_t kMaxTemplateBytes = kMiB;

struct Tokens {
  std::vector<std::string> spellings;
  std::vector<int32_t> kinds;

  explicit Tokens(uint32_t size) : kinds(size, static_cast<int32_t>(TokenKind::unused)) {
    for (uint32_t id = 0; id < size; ++id) spellings.push_back(fmt::format("[PAD{}]", id));
  }

  bool is_id(const json& id) const { return id.is_number_unsigned() && id < spellings.size(); }

  Status set(const json& id, const std::string& spelling, TokenKind kind) {
    if (!is_id(id)) {
      return make_error(ErrorCode::invalid_input, "the token '{}' has no id below vocab_size, {}",
                        spelling, spellings.size());
    }
    spellings[id] = spelling;
    kinds[id] = static_cast<int32_t>(kind);
    return {};
  }

  // tokenizer_config.json names a token by its text, or by an object that holds the text.
  std::optional<uint32_t> find(const json& named) const {
    const json& text = named.is_object() ? member(named, "content") : named;
    if (!text.is_string()) return std::nullopt;
    const auto found = std::ranges::find(spellings, text.get_ref<const std::string&>());
    if (found == spellings.end()) return std::nullopt;
    return found - spellings.begin();
  }
};

Status read_tokens(const json& tokenizer, Tokens& tokens) {
  const json& vocabulary = member(member(tokenizer, "model"), "vocab");
  if (!vocabulary.is_object()) return Error{ErrorCode::invalid_input, "it has no vocabulary"};
  for (const auto& [spelling, id] : vocabulary.items()) {
    VARVE_TRY(tokens.set(id, spelling, TokenKind::normal));
  }
  for (const json& added : member(tokenizer, "added_tokens")) {
    Status status;
    const JsonFields fields(added, status);
    const std::string text = fields.text("content");
    // Qwen leaves some markers, such as <|fim_prefix|>, without the flag.
    const bool is_control =
        fields.flag("special", false) || (text.starts_with("<|") && text.ends_with("|>"));
    VARVE_TRY(status);
    VARVE_TRY(tokens.set(fields.at("id"), text,
                         is_control ? TokenKind::control : TokenKind::user_defined));
  }
  return {};
}

Result<std::vector<std::string>> read_merges(const json& model) {
  std::vector<std::string> merges;
  for (const json& merge : member(model, "merges")) {
    if (merge.is_string()) {
      merges.push_back(merge);
    } else if (merge.is_array() && merge.size() == 2 && merge[0].is_string() &&
               merge[1].is_string()) {
      merges.push_back(merge[0].get<std::string>() + " " + merge[1].get<std::string>());
    } else {
      return make_error(ErrorCode::invalid_input, "merge {} is not two tokens", merges.size());
    }
  }
  return merges;
}

Status read_model(const json& tokenizer, Tokens& tokens, gguf::Metadata& metadata) {
  const json& model = member(tokenizer, "model");
  if (!member(model, "merges").is_array() || member(model, "byte_fallback") == true) {
    return Error{ErrorCode::unsupported, "only byte-level BPE tokenizers are supported"};
  }
  VARVE_ASSIGN(std::string pre_tokenizer, pre_tokenizer_name(tokenizer));
  VARVE_ASSIGN(std::vector<std::string> merges, read_merges(model));
  metadata.set("tokenizer.ggml.model", std::string("gpt2"));
  metadata.set("tokenizer.ggml.pre", std::move(pre_tokenizer));
  metadata.set("tokenizer.ggml.merges", std::move(merges));
  return read_tokens(tokenizer, tokens);
}

bool starts_with_special_token(const json& tokenizer) {
  return std::ranges::any_of(steps_of(member(tokenizer, "post_processor"), "processors"),
                             [](const json* step) {
                               const json& pieces = member(*step, "single");
                               return !pieces.empty() && pieces.front().contains("SpecialToken");
                             });
}

// The tokenizer's own end token comes first; GGUF has room for two more.
void add_end_tokens(const Tokens& tokens, const json& settings, const json& config,
                    const json& generation, gguf::Metadata& metadata) {
  std::vector<uint32_t> ends;
  if (const auto own = tokens.find(member(settings, "eos_token"))) ends.push_back(*own);
  for (const json* source : {&generation, &config}) {
    for (const json& id : member(*source, "eos_token_id")) {
      if (tokens.is_id(id) && std::ranges::count(ends, id.get<uint32_t>()) == 0) ends.push_back(id);
    }
  }
  constexpr std::array kNames = {"eos", "eot", "eom"};
  for (size_t index = 0; index < std::min(ends.size(), kNames.size()); ++index) {
    metadata.set(fmt::format("tokenizer.ggml.{}_token_id", kNames[index]), ends[index]);
  }
}

void add_start_token(const Tokens& tokens, const json& settings, const json& config,
                     const json& tokenizer, gguf::Metadata& metadata) {
  std::optional<uint32_t> start = tokens.find(member(settings, "bos_token"));
  if (const json& id = member(config, "bos_token_id"); !start && tokens.is_id(id)) {
    start = id.get<uint32_t>();
  }
  if (start) metadata.set("tokenizer.ggml.bos_token_id", *start);
  const bool adds =
      member(settings, "add_bos_token") == true || starts_with_special_token(tokenizer);
  metadata.set("tokenizer.ggml.add_bos_token", start && adds);
}

Status add_chat_template(FileSystem& files, const std::string& folder, const json& settings,
                         gguf::Metadata& metadata) {
  constexpr const char* kKey = "tokenizer.chat_template";
  const json& embedded = member(settings, "chat_template");
  if (embedded.is_string()) metadata.set(kKey, embedded.get<std::string>());
  for (const json& named : embedded) {
    const json& text = member(named, "template");
    if (member(named, "name") == "default" && text.is_string()) {
      metadata.set(kKey, text.get<std::string>());
    }
  }
  Result<std::string> own_file =
      read_file(files, folder + "/chat_template.jinja", kMaxTemplateBytes);
  if (own_file.is(ErrorCode::not_found)) return {};
  VARVE_TRY(own_file);
  metadata.set(kKey, *std::move(own_file));
  return {};
}

void add_sampling_defaults(const json& generation, gguf::Metadata& metadata) {
  constexpr auto kNumbers = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"temperature", "temp"},
       {"top_p", "top_p"},
       {"min_p", "min_p"},
       {"repetition_penalty", "penalty_repeat"}});
  for (const auto& [theirs, ours] : kNumbers) {
    const json& value = member(generation, theirs);
    if (value.is_number())
      metadata.set(fmt::format("general.sampling.{}", ours), value.get<float>());
  }
  const json& top_k = member(generation, "top_k");
  if (top_k.is_number_unsigned()) metadata.set("general.sampling.top_k", top_k.get<int32_t>());
}

}  // namespace

Status add_tokenizer(FileSystem& files, const std::string& folder, const json& config,
                     uint32_t size, gguf::Metadata& metadata) {
  const std::string path = folder + "/tokenizer.json";
  VARVE_ASSIGN(const json tokenizer, read_json(files, path));
  VARVE_ASSIGN(const json settings, read_optional_json(files, folder + "/tokenizer_config.json"));
  VARVE_ASSIGN(const json generation,
               read_optional_json(files, folder + "/generation_config.json"));

  Tokens tokens(size);
  if (const Status read = read_model(tokenizer, tokens, metadata); !read.ok()) {
    return read.error().within(path);
  }
  add_end_tokens(tokens, settings, config, generation, metadata);
  add_start_token(tokens, settings, config, tokenizer, metadata);
  add_sampling_defaults(generation, metadata);
  metadata.set("tokenizer.ggml.tokens", std::move(tokens.spellings));
  metadata.set("tokenizer.ggml.token_type", std::move(tokens.kinds));
  return add_chat_template(files, folder, settings, metadata);
}

}  // namespace varve::convert
