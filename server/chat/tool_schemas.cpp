#include "server/chat/tool_schemas.h"

#include <algorithm>

#include "server/chat/json_text.h"
#include "server/chat/utf8.h"
#include "server/schema/cases.h"
#include "server/schema/validate.h"

namespace varve::chat {
namespace {

// For one answer, whose tokens wait meanwhile.
constexpr Budget::Cost kCostOfTyping{1'000'000, schema::kMostCost.bytes};

}  // namespace

class ToolSchemas::Schema {
 public:
  Schema(std::string_view parameters, Budget& budget)
      : document_(schema::parse_value(parameters).value_or(schema::Value()), schema::Mode::loose,
                  budget),
        finder_(document_) {
    for (const schema::Case& one : finder_.cases_of({document_.root()})->cases) {
      if ((one.kinds & schema::kObject) == 0) continue;
      cases_.push_back(&one);
      for (const schema::Node* node : one.nodes) {
        if (budget.work(node->declared.size()))
          declared_.insert(node->declared.begin(), node->declared.end());
      }
    }
  }

  bool declares(std::string_view key) const { return declared_.contains(key); }

  bool admits(std::string_view arguments) {
    const std::optional<schema::Value> value = schema::parse_value(arguments);
    return value && schema::fits(*value, {document_.root()}, document_, true);
  }

  std::string typed(const std::vector<Argument>& arguments) {
    // Where the whole is a union, the arguments with constants tell which of its cases is meant.
    std::vector<const schema::Case*> meant = cases_;
    if (meant.size() > 1) {
      std::erase_if(meant, [&](const schema::Case* one) {
        return std::ranges::any_of(arguments,
                                   [&](Argument given) { return rules_out(*one, given); });
      });
    }
    std::string json;
    for (const Argument& argument : arguments) {
      std::vector<schema::Nodes> schemas;
      for (const schema::Case* one : meant.empty() ? cases_ : meant) {
        if (schema::Nodes nodes = member(*one, argument.key); !nodes.empty()) {
          schemas.push_back(std::move(nodes));
        }
      }
      if (schemas.empty()) schemas.emplace_back();
      json.append(json.empty() ? "" : ", ").append(quote_json(argument.key)).append(": ");
      json += typed_value(argument.text, schemas);
    }
    return "{" + json + "}";
  }

 private:
  schema::Nodes member(const schema::Case& one, std::string_view key) {
    schema::Nodes nodes;
    if (!document_.budget().work(one.nodes.size())) return nodes;
    for (const schema::Node* node : one.nodes) add_member_schemas(*node, key, document_, nodes);
    return nodes;
  }

  bool rules_out(const schema::Case& one, Argument given) {
    const schema::Cases& allowed = *finder_.cases_of(member(one, given.key));
    document_.budget().work(allowed.constants.size());
    return allowed.cases.empty() &&
           std::ranges::none_of(allowed.constants, [&](const schema::Value* constant) {
             return !constant->is(schema::kString) || constant->text == given.text;
           });
  }

  // `schemas` are alternatives. A text that fits none is passed on as it is, for the tool to
  // refuse.
  std::string typed_value(std::string_view text, const std::vector<schema::Nodes>& schemas) {
    schema::Kinds kinds = 0;
    for (const schema::Nodes& nodes : schemas) {
      const schema::Cases& allowed = *finder_.cases_of(nodes);
      document_.budget().work(allowed.cases.size() + allowed.constants.size());
      for (const schema::Case& one : allowed.cases) kinds |= one.kinds;
      for (const schema::Value* constant : allowed.constants) kinds |= constant->kind;
    }
    if (kinds == 0) kinds = schema::kAnyKind;
    if (kinds == schema::kString) return quote_json(text);

    // Text that can be a string as it stands needs no repair.
    const bool may_be_text = (kinds & schema::kString) != 0;
    const bool is_python =
        kinds != schema::kAnyKind && (text == "True" || text == "False" || text == "None");
    std::optional<std::string> json;
    if (!may_be_text || is_python) {
      json = repair_json(text);
    } else if (text == trim(text)) {
      json = spaced_json(text);
    }
    if (!json || json_type(*json) == "string") return quote_json(text);
    const std::optional<schema::Value> value = schema::parse_value(*json);
    if (!value) return may_be_text ? quote_json(text) : *json;  // too deep for a call

    const auto fits = [&](const schema::Value& reading) {
      return std::ranges::any_of(schemas, [&](const schema::Nodes& nodes) {
        return schema::fits(reading, nodes, document_, true);
      });
    };
    if (may_be_text && !fits(*value) &&
        fits({.kind = schema::kString, .text = std::string(text)})) {
      return quote_json(text);
    }
    // A value of the right type that misses its bounds is still of that type.
    for (const schema::Kinds type : {schema::kNumber, schema::kBoolean}) {
      if ((kinds & type) != 0) kinds |= type;
    }
    return value->is(kinds) ? *json : quote_json(text);
  }

  schema::Document document_;
  schema::CaseFinder finder_;
  std::vector<const schema::Case*> cases_;  // of the arguments as a whole
  std::set<std::string_view> declared_;
};

ToolSchemas::ToolSchemas(std::vector<Tool> tools) : budget_(kCostOfTyping) {
  for (Tool& tool : tools) {
    are_all_strict_ = are_all_strict_ && !tool.strict_schema.empty();
    tools_.emplace(std::string(tool.name), std::move(tool));
  }
}

ToolSchemas::~ToolSchemas() = default;

ToolSchemas::Schema& ToolSchemas::schema_of(std::string_view tool) {
  const auto declared = tools_.find(tool);
  const bool is_declared = declared != tools_.end();
  std::unique_ptr<Schema>& schema = schemas_[is_declared ? declared->first : std::string_view()];
  if (!schema)
    schema =
        std::make_unique<Schema>(is_declared ? declared->second.enforced_schema() : "", budget_);
  return *schema;
}

bool ToolSchemas::declares(std::string_view tool, std::string_view key) {
  return schema_of(tool).declares(key);
}

bool ToolSchemas::admits(const ToolCall& call) {
  const auto declared = tools_.find(call.name);
  if (declared == tools_.end()) return !are_all_strict_;
  return declared->second.strict_schema.empty() || schema_of(call.name).admits(call.arguments);
}

std::string ToolSchemas::typed(std::string_view tool, const std::vector<Argument>& arguments) {
  return schema_of(tool).typed(arguments);
}

}  // namespace varve::chat
