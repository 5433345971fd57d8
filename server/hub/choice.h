#pragma once

#include <span>
#include <vector>

#include "server/hub/hub_client.h"
#include "server/hub/names.h"

namespace varve::hub {

struct Choice {
  std::vector<RemoteFile> files;  // of a GGUF model, the first shard first
  bool needs_conversion = false;
};

// The files of the repository that the name means. If it could mean several models, or none, the
// error lists them.
Result<Choice> choose_files(const ModelName& name, std::span<const RemoteFile> listing);

}  // namespace varve::hub
