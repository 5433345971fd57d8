// The fields that all three APIs take alike, most of them from llama.cpp's and vLLM's servers. A
// field that would change the answer is obeyed, or refused by name.
#pragma once

#include <span>

#include "server/api/request.h"

namespace varve::api {

inline constexpr size_t kMaxTemplateVariableBytes = 1 << 20;

// Call it after the API's own fields have been read, which these override.
void read_common_fields(const Field& body, GenerationRequest& request);

struct RefusedField {
  std::string_view name;
  // The values that change nothing, as compact JSON, with a space between them.
  std::string_view harmless;
  std::string_view advice;
};

void refuse_fields(const Field& holder, std::span<const RefusedField> fields);

}  // namespace varve::api
