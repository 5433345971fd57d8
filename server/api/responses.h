#pragma once

#include <map>
#include <memory>
#include <string>

#include "server/api/dialect.h"

namespace varve::api {

// OpenAI's Responses, without stored state.
std::unique_ptr<Dialect> responses_dialect();

// A model knows flat functions only. This is what the client declared one as.
struct DeclaredTool {
  std::string name;
  std::string group;  // its namespace, if any
};

struct ResponsesRequest {
  GenerationRequest generation;
  std::map<std::string, DeclaredTool> tools;  // by the name that the model sees
};

ResponsesRequest read_responses_request(const Field& body);

}  // namespace varve::api
