#pragma once

#include <optional>
#include <string>

#include "engine/runtime/files.h"
#include "server/hub/names.h"

// FOLDER/.pulled.json remembers which file of a repository's folder each name came to mean.
namespace varve::hub {

// The model's path, if it was pulled and its files are still whole.
std::optional<std::string> find_pulled(FileSystem& files, const std::string& folder,
                                       const ModelName& name);

// `file` is relative to `folder`, whose lock the caller holds.
Status record_pulled(FileSystem& files, const std::string& folder, const ModelName& name,
                     const std::string& file);

}  // namespace varve::hub
