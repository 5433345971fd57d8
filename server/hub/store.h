// Pulling models from Hugging Face, and the models below STATE/models. A model that is there is
// found without the network, and any number of processes may use a store at once.
//
// Start with Store::pull(). names.h parses what the user typed, hub_client.h speaks to the hub, and
// download.h fetches and verifies files. Before any large download, examine.h checks that the model
// runs and fits, on "hollow" copies of its files that have the headers but no weights.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "engine/formats/convert/convert.h"
#include "server/hub/choice.h"
#include "server/hub/examine.h"
#include "server/hub/hollow_files.h"
#include "server/hub/hub_client.h"
#include "server/hub/names.h"

namespace varve::hub {

// A name on the hub, and what it takes to have it here.
struct Source {
  ModelName name;
  std::string path;  // where it is; if `missing` has files, where its hollow copy is
  Choice missing;
};

// What a pull would bring, with hollow copies in place of all that is not here yet.
struct Preview {
  std::unique_ptr<HollowFiles> files;
  ModelPaths paths;
  Source model;
  Source mtp;
  Source mmproj;

  // Of the files that `paths` still names.
  uint64_t download_bytes() const;
};

// A `name` is a file, which is used where it lies; a folder with a checkpoint, which is converted;
// or a name on the hub. `pack` may be empty.
class Store {
 public:
  // May take optional files out of the preview's paths. Its error ends the pull.
  using Check = std::function<Status(Preview&)>;

  // `state_dir` is the value of --state-dir.
  Store(Runtime& runtime, HttpClient& http, convert::Progress& progress,
        const std::string& state_dir);

  // Fetches headers only, and writes nothing.
  Result<Preview> preview(const std::string& name, const std::string& pack);
  // Calls `check` before it downloads anything.
  Result<ModelPaths> pull(const std::string& name, const std::string& pack, const Check& check);

 private:
  // Its path is empty if it cannot be had.
  Source locate_optional(const std::optional<ModelName>& name, HollowFiles& hollow);
  void note_missing(const ModelName& name, const Error& error);
  Result<Source> locate(const ModelName& name, HollowFiles& hollow);
  Result<Source> locate_at(const ModelName& name, const std::string& commit, HollowFiles& hollow);
  // These return the path of the model's first file.
  Result<std::string> fetch(const Source& source, HollowFiles& hollow);
  Result<std::string> fetch_missing(const Source& source, const std::string& folder,
                                    HollowFiles& hollow);
  Result<convert::Conversion> conversion_of_folder(const std::string& source,
                                                   const std::string& pack);
  Result<std::string> folder_of(const ModelName& name) const;
  Result<std::unique_ptr<File>> lock(const std::string& folder);

  Runtime& runtime_;
  FileSystem& files_;
  HttpClient& http_;
  convert::Progress& progress_;
  HubClient hub_;
  Result<std::string> state_;  // a file that is here needs none
};

}  // namespace varve::hub
