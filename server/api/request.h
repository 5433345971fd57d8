#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/protocol/field.h"
#include "engine/protocol/messages.h"
#include "server/api/line_limits.h"
#include "server/chat/conversation.h"
#include "server/chat/model_sampling.h"
#include "server/chat/raw_prompt.h"

namespace varve::api {

inline constexpr size_t kMaxStopStrings = 16;
inline constexpr size_t kMaxStopBytes = 256;
inline constexpr int64_t kMaxChoices = 64;  // of all of a request's prompts together
inline constexpr int64_t kMaxLogprobs = 20;

struct ToolChoice {
  bool forced = false;   // the answer is a call
  std::string name;      // to this tool; empty: to any
  bool parallel = true;  // false: one call at most
};

// Of the prompt, for the response.
enum class PromptCopy { none, as_sent, as_read };

// What the request of every API becomes.
struct GenerationRequest {
  chat::Conversation conversation;
  std::vector<chat::RawPrompt> raw_prompts;  // in place of the conversation
  int64_t choices = 1;                       // answers to each prompt
  ToolChoice tool_choice;
  std::set<std::string> custom_tools;  // the names of those that take free text
  std::string answer_schema;           // a JSON Schema; empty: any text
  std::optional<int64_t> reasoning_budget;
  chat::SamplingChoices sampling;
  bool samples_for_infill = false;
  // Cut down to the room that the prompt leaves. With 0, the prompt is only read into the cache.
  std::optional<int64_t> max_tokens;
  bool ignores_end = false;  // the model may not end its answer
  bool reuses_cache = true;
  std::vector<std::string> stop_strings;
  std::optional<int32_t> logprobs;  // set: score each token, with this many alternatives
  LineLimits line_limits;
  PromptCopy prompt_copy = PromptCopy::none;
  bool stream = false;
};

// Readers for the fields that the APIs spell alike.
chat::SamplingChoices read_sampling(const Field& body);
std::vector<std::string> read_stop_strings(const Field& stop);
// "none" switches thinking off; any other level switches it on.
void read_effort(const Field& effort, chat::Conversation& conversation);
chat::Tool read_tool(const Field& tool, std::string_view schema_key);
// Where several tools have one name.
void keep_latest_definitions(std::vector<chat::Tool>& tools);
// What the model calls a tool of a namespace, which may be empty.
std::string flat_name(const std::string& group, const std::string& name);
// tool_choice and parallel_tool_calls, after the tools have been read.
void read_openai_tool_choice(const Field& body, GenerationRequest& request);
// `format` has the type, and `holder` the schema.
std::string read_answer_schema(const Field& format, const Field& holder);

// Content is a string, which has no parts, or an array of them.
std::vector<Field> parts_of(const Field& content);
void append_part(std::string& text, std::string_view part);
void append_part(chat::Message& message, std::string_view part);
void append_picture(chat::Message& message, std::string url);
// Stands in for a file or a sound. An agent whose tool has read one would be stuck on an error.
std::string unreadable_part(std::string_view type);

// A model matches results to calls by their order; clients may send them as they finish.
void order_tool_results(std::vector<chat::Message>& messages);

}  // namespace varve::api
