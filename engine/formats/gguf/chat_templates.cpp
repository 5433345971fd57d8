// The sentences within the prompts belong to the formats: a model knows them word for word.

#include "engine/formats/gguf/chat_templates.h"

#include <fmt/core.h>

namespace varve::gguf {
namespace {

constexpr std::string_view kXmlToolsOpening =
    "# Tools\n\nYou have access to the following functions:\n\n<tools>";
constexpr std::string_view kXmlToolsClosing =
    "\n</tools>\n\nIf you choose to call a function ONLY reply in the following format with NO "
    "suffix:\n\n<tool_call>\n<function=example_function_name>\n<parameter=example_parameter_1>\n"
    "value_1\n</parameter>\n<parameter=example_parameter_2>\nThis is the value for the second "
    "parameter\nthat can span\nmultiple lines\n</parameter>\n</function>\n</tool_call>\n\n"
    "<IMPORTANT>\nReminder:\n- Function calls MUST follow the specified format: an inner "
    "<function=...></function> block must be nested within <tool_call></tool_call> XML tags\n"
    "- Required parameters MUST be specified\n- You may provide optional reasoning for your "
    "function call in natural language BEFORE the function call, but NOT after\n- If there is no "
    "function call available, answer the question like normal with your current knowledge and do "
    "not tell the user about function calls\n</IMPORTANT>";

// ChatML and the Qwen formats that grew from it. It needs chat_format, xml and the tools' words.
constexpr std::string_view kChatMl = R"jinja(
{%- set thinks = chat_format != 'chatml' and enable_thinking is not false %}
{%- set found = namespace(systems=0, system='', last_query=messages | length - 1) %}
{%- for message in messages %}
  {%- if message.role == 'system' and found.systems == loop.index0 and (xml or loop.first) %}
    {%- set text = message.content | trim if xml else message.content %}
    {%- set found.system = found.system + ('\n' if found.system and text else '') + text %}
    {%- set found.systems = loop.index %}
  {%- elif message.role == 'user' and not (message.content.startswith('<tool_response>')
                                           and message.content.endswith('</tool_response>')) %}
    {%- set found.last_query = loop.index0 %}
  {%- endif %}
{%- endfor %}

{%- set effort = '' %}
{%- if chat_format == 'flash-next' and thinks %}
  {%- if reasoning_effort is defined and reasoning_effort in ['minimal', 'low'] %}
    {%- set effort = 'Reasoning effort is set to low. Keep your thinking brief and focused, '
                   + 'moving directly to the conclusion without unnecessary elaboration.' %}
  {%- elif reasoning_effort != 'medium' %}
    {%- set effort = 'Reasoning effort is set to xhigh. Please think carefully through the task, '
                   + 'validate key assumptions, consider plausible alternatives, and prioritize '
                   + 'correctness, consistency, and clarity in the final answer.' %}
  {%- endif %}
{%- endif %}
{%- if effort or tools or found.system or (found.systems and chat_format != 'flash-next') %}
  {{- '<|im_start|>system\n' + (effort if xml else found.system) }}
  {%- if tools %}
    {{- ('\n\n' if (effort if xml else found.systems) else '') + tools_opening }}
    {%- for tool in tools %}{{ '\n' }}{{ tool | tojson }}{% endfor %}
    {{- tools_closing }}
  {%- endif %}
  {%- if xml and found.system %}{{ ('\n\n' if effort or tools else '') + found.system }}{% endif %}
  {{- '<|im_end|>\n' }}
{%- endif %}

{%- for message in messages %}
  {%- set text = message.content | trim if xml else message.content %}
  {%- if message.role == 'assistant' %}
    {%- set reasoning = message.reasoning_content or '' %}
    {%- if chat_format in ['qwen3', 'qwen3.5'] and not reasoning and '</think>' in text %}
      {%- set reasoning = text.split('</think>')[0].split('<think>')[-1] %}
      {%- set text = text.split('</think>')[-1].lstrip('\n') %}
    {%- endif %}
    {%- set is_current = loop.index0 > found.last_query %}
    {{- '<|im_start|>assistant\n' }}
    {%- if (xml and (is_current or preserve_thinking | default(chat_format == 'flash-next')))
           or (chat_format == 'qwen3' and is_current and (loop.last or reasoning)) %}
      {{- '<think>\n' + (reasoning | trim if xml else reasoning.strip('\n')) + '\n</think>\n\n' }}
      {{- text.lstrip('\n') }}
    {%- else %}
      {{- text }}
    {%- endif %}
    {%- for call in message.tool_calls or [] %}
      {{- '\n' if not loop.first else '' if not text else '\n\n' if xml else '\n' }}
      {%- set arguments = call.function.arguments %}
      {%- if xml %}
        {{- '<tool_call>\n<function=' + call.function.name + '>\n' }}
        {%- for key, value in arguments | items %}
          {{- '<parameter=' + key + '>\n' }}{{ value if value is string else value | tojson }}
          {{- '\n</parameter>\n' }}
        {%- endfor %}
        {{- '</function>\n</tool_call>' }}
      {%- else %}
        {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}
        {{- arguments if arguments is string else arguments | tojson }}{{ '}\n</tool_call>' }}
      {%- endif %}
    {%- endfor %}
    {{- '<|im_end|>\n' }}
  {%- elif message.role == 'tool' %}
    {%- if loop.first or loop.previtem.role != 'tool' %}{{ '<|im_start|>user' }}{% endif %}
    {{- '\n<tool_response>\n' + text + '\n</tool_response>' }}
    {%- if loop.last or loop.nextitem.role != 'tool' %}{{ '<|im_end|>\n' }}{% endif %}
  {%- elif loop.index0 >= found.systems %}
    {{- '<|im_start|>' + message.role + '\n' + text + '<|im_end|>\n' }}
  {%- endif %}
{%- endfor %}

{%- if add_generation_prompt %}
  {{- '<|im_start|>assistant\n' }}
  {%- if chat_format != 'chatml' and not thinks %}{{ '<think>\n\n</think>\n\n' }}
  {%- elif xml %}{{ '<think>\n' }}
  {%- endif %}
{%- endif %}
)jinja";

// Llama 3's, with tools as Llama 3.1 has them. A turn holds one call and nothing else.
constexpr std::string_view kLlama3 = R"jinja(
{%- macro header(role) %}{{ '<|start_header_id|>' + role + '<|end_header_id|>\n\n' }}{% endmacro %}
{{- '<|begin_of_text|>' }}
{%- set rest = messages %}
{%- if tools %}
  {{- header('system') }}
  {{- 'Environment: ipython\nCutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n' }}
  {%- if rest[0].role == 'system' %}{{ rest[0].content | trim }}{% set rest = rest[1:] %}{% endif %}
  {{- '<|eot_id|>' + header('user') }}
  {{- 'Given the following functions, please respond with a JSON for a function call with its '
    + 'proper arguments that best answers the given prompt.\n\nRespond in the format {"name": '
    + 'function name, "parameters": dictionary of argument name and its value}.'
    + 'Do not use variables.\n\n' }}
  {%- for tool in tools %}{{ tool | tojson(indent=4) }}{{ '\n\n' }}{% endfor %}
  {%- if rest and rest[0].role == 'user' %}
    {{- rest[0].content | trim }}{% set rest = rest[1:] %}
  {%- endif %}
  {{- '<|eot_id|>' }}
{%- endif %}
{%- for message in rest %}
  {%- for call in message.tool_calls or [] %}
    {%- set arguments = call.function.arguments %}
    {{- header('assistant') + '{"name": "' + call.function.name + '", "parameters": ' }}
    {{- arguments if arguments is string else arguments | tojson }}{{ '}<|eot_id|>' }}
  {%- endfor %}
  {%- if message.role == 'tool' %}
    {{- header('ipython') + message.content | tojson + '<|eot_id|>' }}
  {%- elif not message.tool_calls %}
    {{- header(message.role) + message.content | trim + '<|eot_id|>' }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ header('assistant') }}{% endif %}
)jinja";

}  // namespace

std::string builtin_chat_template(ChatFormat format) {
  VARVE_CHECK(format != ChatFormat::own);
  if (format == ChatFormat::llama3) return std::string(kLlama3);
  const bool xml = format == ChatFormat::qwen3_5 || format == ChatFormat::flash_next;
  return fmt::format(
      "{{%- set chat_format = '{}' %}}\n{{%- set xml = {} %}}\n{{%- set tools_opening = '{}' %}}\n"
      "{{%- set tools_closing = '{}' %}}{}",
      word_for(kChatFormatWords, format), xml, xml ? kXmlToolsOpening : kJsonToolsOpening,
      xml ? kXmlToolsClosing : kJsonToolsClosing, kChatMl);
}

}  // namespace varve::gguf
