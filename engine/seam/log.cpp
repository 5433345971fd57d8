#include "engine/seam/log.h"

namespace varve {

std::string LogField::value_text() const {
  return std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
}

LogFields fields_of(const Error& error, LogFields fields) {
  fields.emplace_back("error", to_string(error.code));
  if (!error.reason.empty()) fields.emplace_back("reason", error.reason);
  return fields;
}

}  // namespace varve
