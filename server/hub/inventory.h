// What lies below STATE/models, for `varve list` and `varve rm`. It reads names and sizes only.
#pragma once

#include <string>
#include <vector>

#include "engine/seam/files.h"
#include "server/hub/names.h"

namespace varve::hub {

struct StoredModel {
  // Each is one that `varve serve` takes. The first is the one to show.
  std::vector<std::string> names;
  std::string repository;          // with its revision; empty for a converted folder
  std::string folder;              // whose lock guards it
  std::vector<std::string> files;  // a model's first file comes first
  std::vector<ModelName> receipts;
  uint64_t bytes = 0;
  int64_t modified_unix_ms = 0;
  bool unfinished = false;  // `files` are what a download or a conversion has left
};

// Sorted by name.
Result<std::vector<StoredModel>> list_models(FileSystem& files, const std::string& state);

// `typed` is any of a model's names, its path, or its repository if that has no other model here.
Result<StoredModel> find_stored(const std::vector<StoredModel>& models, const std::string& typed);

// `in_use` while its repository is being pulled.
Status remove_stored(FileSystem& files, const StoredModel& model);

}  // namespace varve::hub
