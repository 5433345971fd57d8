// What the declared tools say about a call's arguments.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/seam/budget.h"
#include "server/chat/conversation.h"

namespace varve::chat {

// A tool's schema is read when it is first needed.
class ToolSchemas {
 public:
  struct Argument {
    std::string_view key;
    std::string_view text;
  };

  explicit ToolSchemas(std::vector<Tool> tools);
  ~ToolSchemas();

  bool empty() const { return tools_.empty(); }
  bool has(std::string_view tool) const { return tools_.contains(tool); }
  bool declares(std::string_view tool, std::string_view key);
  // False if it breaks its tool's strict schema, or if all tools are strict and it calls none.
  bool admits(const ToolCall& call);
  // As a JSON object. The XML syntax writes strings bare, so only the schema can tell 7 from "7".
  std::string typed(std::string_view tool, const std::vector<Argument>& arguments);

 private:
  class Schema;

  Schema& schema_of(std::string_view tool);

  std::map<std::string, Tool, std::less<>> tools_;
  bool are_all_strict_ = true;
  Budget budget_;
  std::map<std::string_view, std::unique_ptr<Schema>> schemas_;
};

}  // namespace varve::chat
