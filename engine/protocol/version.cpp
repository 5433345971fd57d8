#include "engine/protocol/version.h"

namespace varve {

std::string_view build_version() { return VARVE_VERSION; }

std::string_view build_commit() {
  return
#include "commit.inc"
      ;
}

}  // namespace varve
