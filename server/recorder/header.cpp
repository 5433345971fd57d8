#include "server/recorder/header.h"

namespace varve::recorder {
namespace {

constexpr size_t kMaxModelFacts = 100;

}  // namespace

std::string_view varve_version() { return VARVE_VERSION; }

Header make_header(Options options, const gguf::Metadata& metadata) {
  Header header{.varve = VARVE_VERSION};
  for (const Option& option : option_table(options)) {
    // Free text is where keys, names and paths are.
    if (std::holds_alternative<Option::Text>(option.target) ||
        std::holds_alternative<Option::List>(option.target)) {
      continue;
    }
    header.options.emplace(option.name, option.value_text());
  }
  const Result<std::string> architecture = metadata.text("general.architecture");
  if (!architecture.ok()) return header;
  header.model.emplace("general.architecture", *architecture);
  for (const auto& [key, value] : metadata.entries()) {
    if (!key.starts_with(*architecture + ".") || header.model.size() == kMaxModelFacts) continue;
    if (const Result<double> number = metadata.number(key); number.ok()) {
      header.model.emplace(key, fmt::format("{}", *number));
    }
  }
  return header;
}

}  // namespace varve::recorder
