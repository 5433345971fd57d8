#pragma once

#include <string_view>

namespace varve {

std::string_view build_version();
// "unknown" for a build outside a git checkout.
std::string_view build_commit();

}  // namespace varve
