#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/model/expert_layers.h"
#include "engine/seam/runtime.h"

namespace varve::experts {

// The policy's scores on disk, so that the next start fills the cache with the right experts. A
// file that cannot be used or written costs a warning, and one that is no ranking is left alone.
class RankingFile {
 public:
  // An empty path reads and writes nothing.
  RankingFile(Runtime& runtime, std::string path, const ExpertLayers& experts);

  // Zeros if there is no ranking of this model's shape.
  std::vector<float> read();
  // Writes in the background. False if the last write is still going on.
  bool write(const std::vector<float>& scores);

 private:
  Result<std::vector<float>> parse();

  Runtime& runtime_;
  std::string path_;
  std::string header_;
  size_t count_;
  std::unique_ptr<Task> writer_;
};

}  // namespace varve::experts
