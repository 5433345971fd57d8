#include "server/jinja/json.h"
#include "server/jinja/template.h"
#include "tests/fuzz/fuzzer.h"

void varve::fuzz(std::string_view input) {
  const Result<jinja::Template> program = jinja::Template::parse(input);
  if (!program.ok()) return;
  Budget budget({50'000, Budget::kBase.bytes});  // or endless loops would take all the time
  const jinja::Value variables = *jinja::parse_json(
      R"({"messages": [{"role": "system", "content": " é\n"}, {"role": "user", "content": "a b"},
                       {"role": "assistant", "content": "", "tool_calls": [{"function":
                         {"name": "f", "arguments": {"n": -1.5, "m": 99999999999999999999}}}]}],
          "tools": [{"function": {"name": "f", "parameters": {"required": []}}}],
          "add_generation_prompt": true})",
      budget);
  (void)program->render(variables.dict(), 0, budget);
}
