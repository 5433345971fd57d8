// What text costs around the engine, with a synthetic vocabulary of Flash-Next's size.

#include <benchmark/benchmark.h>

#include "engine/formats/synth/synth.h"
#include "engine/formats/synth/tokenizer.h"
#include "engine/generate/guide.h"
#include "engine/protocol/text.h"
#include "engine/seam/random.h"
#include "server/api/chat_completions.h"
#include "server/api/constraints.h"
#include "server/chat/chat_model.h"
#include "server/chat/json_text.h"

namespace varve {
namespace {

gguf::Metadata make_metadata() {
  gguf::Metadata metadata;
  synth::add_tokenizer(synth::full(synth::Architecture::qwen4exp).geometry, metadata);
  return metadata;
}

const chat::ChatModel& model() {
  static const auto model = *chat::ChatModel::create(make_metadata());
  return *model;
}

// Random words miss the processor's caches more than prose does.
std::string words(Random& random, int count) {
  std::string text;
  while (count-- > 0) {
    text += count % 12 == 0 ? '\n' : ' ';
    for (auto letters = 1 + random.below(7); letters > 0; --letters) {
      text += static_cast<char>('a' + random.below(26));
    }
  }
  return text;
}

// A Chat Completions request; 100 turns make about 100,000 tokens.
std::string session(int turns) {
  Random random(1);
  std::string body = R"({"messages": [{"role": "user", "content": "Go."})";
  while (turns-- > 0) {
    const std::string arguments = R"({"text": )" + quote_json(words(random, 100)) + "}";
    body += fmt::format(R"(, {{"role": "assistant", "tool_calls": [{{"function": {{"name": "f", )"
                        R"("arguments": {}}}}}]}}, {{"role": "tool", "content": {}}})",
                        quote_json(arguments), quote_json(words(random, 450)));
  }
  return body + "]}";
}

chat::Prompt prepare(const std::string& body, const chat::PromptCache& cache) {
  api::GenerationRequest request;
  const auto read = [&](const Field& root) { request = api::read_chat_completions_request(root); };
  VARVE_CHECK(read_json(body, read).ok());
  return *model().render(request.conversation, cache);
}

void load_tokenizer(benchmark::State& state) {
  const gguf::Metadata metadata = make_metadata();
  while (state.KeepRunning()) benchmark::DoNotOptimize(chat::ChatModel::create(metadata));
}

// From the request's bytes to its token ids.
void prepare_prompt(benchmark::State& state, bool follow_up) {
  chat::PromptCache cache;
  if (follow_up) cache.remember(prepare(session(99), {}).turns);
  const std::string body = session(100);
  state.counters["tokens"] = static_cast<double>(prepare(body, cache).tokens.size());
  while (state.KeepRunning()) benchmark::DoNotOptimize(prepare(body, cache));
}

void tokenize_a_megabyte_of(benchmark::State& state, char letter) {
  const std::string text(1 << 20, letter);
  const chat::Tokenizer& tokenizer = model().tokenizer();
  while (state.KeepRunning()) {
    std::vector<wire::TokenId> tokens;
    tokenizer.encode(text, tokens);
  }
}

// A step inside a JSON string. Near a maxLength, no two steps have the same mask.
void mask_a_token(benchmark::State& state, const char* schema) {
  grammar::TokenTrie trie(model().tokenizer().vocabulary());
  Budget budget;
  Guide guide({.grammar = *api::answer_grammar({.answer_schema = schema}, {}, budget)}, trie);
  guide.observe('"');
  benchmark::DoNotOptimize(guide.mask());
  while (state.KeepRunning()) {
    guide.observe('a');
    benchmark::DoNotOptimize(guide.mask());
  }
}

BENCHMARK(load_tokenizer);
BENCHMARK_CAPTURE(prepare_prompt, first, false);
BENCHMARK_CAPTURE(prepare_prompt, follow_up, true);
BENCHMARK_CAPTURE(tokenize_a_megabyte_of, one_letter, 'a');
BENCHMARK_CAPTURE(tokenize_a_megabyte_of, spaces, ' ');
BENCHMARK_CAPTURE(mask_a_token, string, R"({"type": "string"})");
BENCHMARK_CAPTURE(mask_a_token, bounded_string, R"({"maxLength": 100})")->Iterations(99);

}  // namespace
}  // namespace varve

BENCHMARK_MAIN();
