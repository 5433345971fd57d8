// The fields that the APIs take alike, most of them from llama.cpp's and vLLM's servers. A
// field that would change the answer is obeyed, or refused by name.
#pragma once

#include <span>

#include "server/api/request.h"

namespace varve::api {

inline constexpr size_t kMaxTemplateVariableBytes = 1 << 20;

// Call one of these two after the API's own fields have been read, which they override. The first
// is for a conversation, and includes the second.
void read_common_fields(const Field& body, GenerationRequest& request);
void read_generation_fields(const Field& body, GenerationRequest& request);
// For an API that can give several answers.
void read_choices(const Field& body, GenerationRequest& request);
// Unset for llama.cpp's -1, which is no limit.
std::optional<int64_t> read_limit(const Field& limit);

struct RefusedField {
  std::string_view name;
  // The values that change nothing, as compact JSON, with a space between them.
  std::string_view harmless;
  std::string_view advice;
};

void refuse_fields(const Field& holder, std::span<const RefusedField> fields);

}  // namespace varve::api
