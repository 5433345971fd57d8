#pragma once

#include <string>

#include "server/hub/hub_client.h"
#include "server/hub/names.h"

namespace varve::hub {

struct PulledModel {
  std::string path;    // of its first file
  std::string mtp;     // of the drafting layer, if the name brings one
  std::string mmproj;  // of the vision tower, likewise
};

// The models below STATE/models. One that is there is found without the network, and any number of
// processes may use a store at once.
class Store {
 public:
  Store(Runtime& runtime, HttpClient& http, Progress& progress, const std::string& state_directory);

  // `name` is a file, which is used where it lies; a folder with a checkpoint, which is converted;
  // or a name on the hub. `pack` may be empty.
  Result<PulledModel> pull(const std::string& name, const std::string& pack);

 private:
  Result<PulledModel> pull_bundle(const Bundle& bundle);
  Result<std::string> pull_from_hub(const ModelName& name);
  Result<std::string> fetch(const ModelName& name, const std::string& folder);
  // Returns the file's name in `folder`.
  Result<std::string> fetch_and_convert(const ModelName& name, std::vector<RemoteFile> wanted,
                                        const std::string& folder);
  Result<std::string> convert_folder(const std::string& source, const std::string& pack);
  Result<std::unique_ptr<File>> lock(const std::string& folder);

  Runtime& runtime_;
  FileSystem& files_;
  Progress& progress_;
  HubClient hub_;
  std::string models_;
};

}  // namespace varve::hub
