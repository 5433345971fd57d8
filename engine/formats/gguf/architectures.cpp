#include "engine/formats/gguf/architectures.h"

#include <algorithm>

namespace varve::arch {

static_assert(std::ranges::all_of(kArchitectures, [](const Features& row) {
  return &features_of(row.architecture) == &row;
}));

std::string architecture_names(std::string_view Features::* column) {
  std::string names;
  for (const Features& row : kArchitectures) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", row.*column);
  }
  return names;
}

Result<Architecture> parse_architecture(std::string_view name) {
  const auto* row = std::ranges::find(kArchitectures, name, &Features::name);
  if (row != kArchitectures.end()) return row->architecture;
  return make_error(ErrorCode::unsupported, "the architecture is '{:.64}'; varve runs {}", name,
                    architecture_names());
}

Result<Architecture> architecture_of(const gguf::Metadata& metadata) {
  VARVE_ASSIGN(const std::string name, metadata.text("general.architecture"));
  return parse_architecture(name);
}

bool has_experts(const gguf::Metadata& metadata) {
  const Result<Architecture> architecture = architecture_of(metadata);
  return architecture.ok() && features_of(*architecture).experts;
}

}  // namespace varve::arch
