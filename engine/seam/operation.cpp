#include "engine/seam/operation.h"

#include <fmt/core.h>

namespace varve {

std::string to_string(const Label& label) {
  std::string text(label.stage);
  if (label.layer >= 0) text += fmt::format(", layer {}", label.layer);
  if (label.position >= 0) text += fmt::format(", position {}", label.position);
  return text;
}

std::string_view name_of(const Operation& operation) {
  return visit_work(operation, []<class Work>(const Work&) { return Work::kName; });
}

}  // namespace varve
