// A hash of every weight in a file. Reading them all takes seconds to minutes, so it is remembered
// under the file's stamp.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "engine/cache/hash.h"
#include "engine/protocol/model_part.h"
#include "engine/seam/files.h"

namespace varve::cache {

// It leaves out the header, so mending a chat template does not change it. Fails unless the file
// still has `part.stamp` afterwards. `go_on` is called after each read.
Result<Hash> hash_weights(File& file, const wire::ModelPart& part,
                          const std::function<bool()>& go_on);

// These keep a small file in `folder` for each of the latest stamps.
std::optional<Hash> recall_digest(FileSystem& files, const std::string& folder,
                                  const wire::ModelPart& part);
Status remember_digest(FileSystem& files, const std::string& folder, const wire::ModelPart& part,
                       Hash digest);

}  // namespace varve::cache
