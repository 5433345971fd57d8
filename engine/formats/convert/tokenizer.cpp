#include "engine/formats/convert/tokenizer.h"

#include <algorithm>
#include <cfloat>

#include "engine/formats/convert/pre_tokenizer.h"
#include "engine/formats/gguf/vocabulary.h"

namespace varve::convert {
namespace {

using gguf::TokenKind;

constexpr uint64_t kMaxTemplateBytes = kMiB;

struct Tokens {
  std::vector<std::string> spellings;
  std::vector<int32_t> kinds;

  explicit Tokens(uint32_t size) : kinds(size, static_cast<int32_t>(TokenKind::unused)) {
    for (uint32_t id = 0; id < size; ++id) spellings.push_back(fmt::format("[PAD{}]", id));
  }

  std::optional<uint32_t> id_in(const Field& field) const {
    return field.integer(0, std::ssize(spellings) - 1);
  }

  Status set(const Field& field, const std::string& spelling, TokenKind kind) {
    const std::optional<uint32_t> id = id_in(field);
    if (!id) {
      return make_error(ErrorCode::invalid_input, "the token '{}' has no id below vocab_size, {}",
                        spelling, spellings.size());
    }
    spellings[*id] = spelling;
    kinds[*id] = static_cast<int32_t>(kind);
    return {};
  }

  // tokenizer_config.json names a token by its text, or by an object that holds the text.
  std::optional<uint32_t> find(const Field& named) const {
    const Field text = named.is_object() ? named["content"] : named;
    if (!text.is_text()) return std::nullopt;
    const auto found = std::ranges::find(spellings, text.text());
    if (found == spellings.end()) return std::nullopt;
    return found - spellings.begin();
  }
};

Status read_tokens(const Field& tokenizer, Tokens& tokens) {
  const Field vocabulary = tokenizer["model"]["vocab"];
  if (!vocabulary.is_object()) return Error{ErrorCode::invalid_input, "it has no vocabulary"};
  for (const auto& [spelling, id] : vocabulary.members()) {
    VARVE_TRY(tokens.set(id, spelling, TokenKind::normal));
  }
  for (const Field& added : tokenizer["added_tokens"].items()) {
    const std::string text = added["content"].required().text();
    // Qwen leaves some markers, such as <|fim_prefix|>, without the flag.
    const bool is_control =
        added["special"].boolean() == true || (text.starts_with("<|") && text.ends_with("|>"));
    VARVE_TRY(added.problem());
    VARVE_TRY(
        tokens.set(added["id"], text, is_control ? TokenKind::control : TokenKind::user_defined));
  }
  return {};
}

Result<std::vector<std::string>> read_merges(const Field& model) {
  std::vector<std::string> merges;
  for (const Field& merge : model["merges"].items()) {
    if (merge.is_text()) {
      merges.push_back(merge.text());
    } else if (merge.is_array() && merge.items().size() == 2 && merge.item(0).is_text() &&
               merge.item(1).is_text()) {
      merges.push_back(merge.item(0).text() + " " + merge.item(1).text());
    } else {
      return make_error(ErrorCode::invalid_input, "merge {} is not two tokens", merges.size());
    }
  }
  return merges;
}

Status read_model(const Field& tokenizer, Tokens& tokens, gguf::Metadata& metadata) {
  const Field model = tokenizer["model"];
  if (!model["merges"].is_array() || model["byte_fallback"].boolean() == true) {
    return Error{ErrorCode::unsupported, "only byte-level BPE tokenizers are supported"};
  }
  VARVE_ASSIGN(std::string pre_tokenizer, pre_tokenizer_name(tokenizer));
  VARVE_ASSIGN(std::vector<std::string> merges, read_merges(model));
  metadata.set("tokenizer.ggml.model", std::string("gpt2"));
  metadata.set("tokenizer.ggml.pre", std::move(pre_tokenizer));
  metadata.set("tokenizer.ggml.merges", std::move(merges));
  return read_tokens(tokenizer, tokens);
}

bool starts_with_special_token(const Field& tokenizer) {
  return std::ranges::any_of(
      steps_of(tokenizer["post_processor"], "processors"),
      [](const Field& step) { return step["single"].item(0)["SpecialToken"].present(); });
}

// The tokenizer's own end token comes first; GGUF has room for two more.
void add_end_tokens(const Tokens& tokens, const Field& settings, const Field& config,
                    const Field& generation, gguf::Metadata& metadata) {
  std::vector<uint32_t> ends;
  if (const auto own = tokens.find(settings["eos_token"])) ends.push_back(*own);
  for (const Field& listed : {generation["eos_token_id"], config["eos_token_id"]}) {
    for (const Field& field : listed.is_array() ? listed.items() : std::vector{listed}) {
      const std::optional<uint32_t> id = tokens.id_in(field);
      if (id && std::ranges::count(ends, *id) == 0) ends.push_back(*id);
    }
  }
  constexpr std::array kNames = {"eos", "eot", "eom"};
  for (size_t index = 0; index < std::min(ends.size(), kNames.size()); ++index) {
    metadata.set(fmt::format("tokenizer.ggml.{}_token_id", kNames[index]), ends[index]);
  }
}

void add_start_token(const Tokens& tokens, const Field& settings, const Field& config,
                     const Field& tokenizer, gguf::Metadata& metadata) {
  std::optional<uint32_t> start = tokens.find(settings["bos_token"]);
  if (!start) start = tokens.id_in(config["bos_token_id"]);
  if (start) metadata.set("tokenizer.ggml.bos_token_id", *start);
  const bool adds =
      settings["add_bos_token"].boolean() == true || starts_with_special_token(tokenizer);
  metadata.set("tokenizer.ggml.add_bos_token", start && adds);
}

Status add_chat_template(FileSystem& files, const std::string& folder, const Field& settings,
                         gguf::Metadata& metadata) {
  constexpr const char* kKey = "tokenizer.chat_template";
  const Field embedded = settings["chat_template"];
  if (embedded.is_text()) metadata.set(kKey, embedded.text());
  for (const Field& named : embedded.items()) {
    const Field text = named["template"];
    if (named["name"].text() == "default" && text.is_text()) {
      metadata.set(kKey, text.text());
    }
  }
  Result<std::string> own_file =
      read_file(files, folder + "/chat_template.jinja", kMaxTemplateBytes);
  if (own_file.is(ErrorCode::not_found)) return {};
  VARVE_TRY(own_file);
  metadata.set(kKey, *std::move(own_file));
  return {};
}

void add_sampling_defaults(const Field& generation, gguf::Metadata& metadata) {
  constexpr auto kNumbers = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"temperature", "temp"},
       {"top_p", "top_p"},
       {"min_p", "min_p"},
       {"repetition_penalty", "penalty_repeat"}});
  for (const auto& [theirs, ours] : kNumbers) {
    if (const std::optional<float> value = generation[theirs].number(-FLT_MAX, FLT_MAX)) {
      metadata.set(fmt::format("general.sampling.{}", ours), *value);
    }
  }
  if (const std::optional<int32_t> top_k = generation["top_k"].integer(0, INT32_MAX)) {
    metadata.set("general.sampling.top_k", *top_k);
  }
}

// An empty object if there is no such file. What is wrong in one of these counts as missing.
Result<std::unique_ptr<JsonDocument>> read_optional_json(FileSystem& files,
                                                         const std::string& path) {
  Result<std::unique_ptr<JsonDocument>> json = read_json_file(files, path);
  if (json.is(ErrorCode::not_found)) return std::make_unique<JsonDocument>("{}", kJsonInFiles);
  return json;
}

}  // namespace

Status add_tokenizer(FileSystem& files, const std::string& folder, const Field& config,
                     uint32_t size, gguf::Metadata& metadata) {
  const std::string path = folder + "/tokenizer.json";
  VARVE_ASSIGN(const auto tokenizer_file, read_json_file(files, path));
  VARVE_ASSIGN(const auto settings_file,
               read_optional_json(files, folder + "/tokenizer_config.json"));
  VARVE_ASSIGN(const auto generation_file,
               read_optional_json(files, folder + "/generation_config.json"));
  const Field tokenizer = tokenizer_file->root();
  const Field settings = settings_file->root();
  const Field generation = generation_file->root();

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
