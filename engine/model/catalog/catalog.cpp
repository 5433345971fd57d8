#include "engine/model/catalog/catalog.h"

#include <array>

#include "engine/model/dense/dense_model.h"
#include "engine/model/hybrid/hybrid_model.h"

namespace varve {
namespace {

struct Architecture {
  std::string_view name;
  Result<std::unique_ptr<Model>> (*make)(const ModelSetup&);
};

constexpr std::array kArchitectures = {
    Architecture{"llama", make_dense_model},     Architecture{"qwen3", make_dense_model},
    Architecture{"qwen35", make_hybrid_model},   Architecture{"qwen35moe", make_hybrid_model},
    Architecture{"qwen4exp", make_hybrid_model},
};

}  // namespace

Result<std::unique_ptr<Model>> make_model(const ModelSetup& setup) {
  VARVE_ASSIGN(const std::string name, setup.metadata.text("general.architecture"));
  std::string known;
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.name == name) {
      VARVE_ASSIGN(auto model, architecture.make(setup));
      VARVE_TRY(setup.weights.check());
      return model;
    }
    known += fmt::format("{}{}", known.empty() ? "" : ", ", architecture.name);
  }
  return make_error(ErrorCode::unsupported, "the architecture is '{}'; varve runs {}", name, known);
}

}  // namespace varve
