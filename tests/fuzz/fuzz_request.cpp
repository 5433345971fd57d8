#include "engine/formats/synth/synth.h"
#include "engine/formats/synth/tokenizer.h"
#include "server/api/anthropic_messages.h"
#include "server/api/chat_completions.h"
#include "server/api/completions.h"
#include "server/api/constraints.h"
#include "server/api/pictures.h"
#include "server/api/responses.h"
#include "tests/fuzz/fuzzer.h"

namespace varve {
namespace {

// It knows neither tools nor system messages, and wants users and assistants in turn.
constexpr const char* kStrictTemplate =
    "{% for m in messages %}{% if (m.role == 'user') != (loop.index is odd) or m.role == 'system' "
    "%}"
    "{{ raise_exception('order') }}{% endif %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}";

std::unique_ptr<chat::ChatModel> make_model(const char* source) {
  gguf::Metadata metadata;
  synth::add_tokenizer(synth::tiny(synth::Architecture::qwen4exp).geometry, metadata);
  if (source != nullptr) metadata.set("tokenizer.chat_template", std::string(source));
  return *chat::ChatModel::create(metadata);
}

// What is read must be what nlohmann/json's own tree holds.
void compare_with_a_tree(std::string_view input) {
  std::string text;
  const Status read = read_json(input, [&](const Field& root) { text = root.json_text(); });
  const api::Json tree = api::Json::parse(input, nullptr, /*allow_exceptions=*/false);
  VARVE_CHECK(!read.ok() || tree.is_discarded() || text == api::to_text(tree));
}

void prepare(api::GenerationRequest& request, Budget& budget) {
  static const std::array models = {make_model(nullptr), make_model(kStrictTemplate)};
  chat::Conversation& conversation = request.conversation;
  api::order_tool_results(conversation.messages);
  if (!api::measure_pictures(conversation.messages, pictures::Scale{8, 64}, {}, budget).ok())
    return;
  for (const chat::RawPrompt& raw : request.raw_prompts) (void)models[0]->raw().write(raw, 64);
  for (const auto& model : models) {
    const Result<chat::Prompt> prompt = model->render(conversation, {}, budget);
    if (prompt.ok()) (void)api::answer_grammar(request, prompt->syntax, budget);
  }
}

}  // namespace

// A body of any API, as far as its prompt and its grammar.
void fuzz(std::string_view input) {
  compare_with_a_tree(input);
  for (const auto make :
       {api::chat_completions_dialect, api::responses_dialect, api::messages_dialect,
        api::completions_dialect, api::llama_infill_dialect}) {
    api::GenerationRequest request;
    const auto read = [&](const Field& body) { request = make()->read(body); };
    Budget budget({200'000, Budget::kBase.bytes});
    if (read_json(input, read).ok()) prepare(request, budget);
  }
}

}  // namespace varve
