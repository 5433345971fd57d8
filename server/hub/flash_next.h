// The published packs of Qwen3.8-Flash-Next, and what "flash-next:PACK" means.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/hub/names.h"

namespace varve::hub {

// A model, and the files that go with it but that it can do without.
struct Bundle {
  ModelName model;
  std::optional<ModelName> mtp;
  std::optional<ModelName> mmproj;
};

// "flash-next:PACK" gives all three; any other name on the hub only the model.
Result<Bundle> parse_bundle_name(std::string_view text, std::string_view pack);

// "flash-next:PACK", if that means this model; or empty.
std::string flash_next_name_of(const ModelName& model);

// The PACK that a path of Strata's installer speaks of, or empty.
std::string flash_next_pack_in(std::string_view path);

}  // namespace varve::hub
