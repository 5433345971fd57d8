#include "engine/synth/synth.h"
#include "engine/synth/tokenizer.h"
#include "server/api/anthropic_messages.h"
#include "server/api/chat_completions.h"
#include "server/api/completions.h"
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

}  // namespace

// A body of any API, as far as its prompt.
void fuzz(std::string_view input) {
  static const std::array models = {make_model(nullptr), make_model(kStrictTemplate)};
  for (const auto make :
       {api::chat_completions_dialect, api::responses_dialect, api::messages_dialect,
        api::completions_dialect, api::llama_infill_dialect}) {
    api::GenerationRequest request;
    const auto read = [&](const api::Field& body) { request = make()->read(body); };
    if (!api::read_json(input, read).ok()) continue;
    api::order_tool_results(request.conversation.messages);
    for (const chat::RawPrompt& raw : request.raw_prompts) (void)models[0]->raw().write(raw, 64);
    for (const auto& model : models) (void)model->render(request.conversation);
  }
}

}  // namespace varve
