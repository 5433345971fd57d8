#include "server/recorder/header.h"

#include <algorithm>

namespace varve::recorder {
namespace {

constexpr size_t kMaxModelFacts = 100;

void describe_weights(const gguf::ModelFile& file, Facts& model) {
  std::map<std::string_view, uint64_t> bytes_of_type;
  for (const auto& [name, tensor] : file.tensors) {
    if (name != gguf::kNgramTableTensor) bytes_of_type[info_of(tensor.type).name] += tensor.bytes;
    if (name == "token_embd.weight") model["vocabulary"] = std::to_string(tensor.shape.back());
  }
  if (bytes_of_type.empty()) return;
  model["weight_bytes"] = std::to_string(gguf::resident_bytes(file));
  model["weight_type"] = std::ranges::max_element(bytes_of_type, {}, [](const auto& entry) {
                           return entry.second;
                         })->first;
}

}  // namespace

std::string_view varve_protocol() { return VARVE_VERSION; }

Header make_header(Options options, const gguf::ModelFile& file) {
  const gguf::Metadata& metadata = file.metadata;
  Header header{.varve = VARVE_VERSION};
  for (const Option& option : option_table(options)) {
    // Free text is where keys, names and paths are.
    if (std::holds_alternative<Option::Text>(option.target) ||
        std::holds_alternative<Option::List>(option.target)) {
      continue;
    }
    header.options.emplace(option.name, option.value_text());
  }
  header.options["mtp"] = options.engine.mtp == "off" ? "off" : "on";
  describe_weights(file, header.model);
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
