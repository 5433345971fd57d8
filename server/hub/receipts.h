#pragma once

#include <optional>
#include <string>
#include <vector>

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

// A download that has begun. FOLDER/.unfinished.json keeps it on its commit in a later run.
struct Unfinished {
  std::string commit;
  std::vector<std::string> digests;  // of its files
};

std::optional<Unfinished> find_unfinished(FileSystem& files, const std::string& folder,
                                          const ModelName& name);
// Until record_pulled(). The caller holds the folder's lock.
Status record_unfinished(FileSystem& files, const std::string& folder, const ModelName& name,
                         const Unfinished& download);

}  // namespace varve::hub
