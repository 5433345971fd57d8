// Reads the headers of a model's files from the hub, by range.
#pragma once

#include <span>

#include "engine/formats/convert/convert.h"
#include "server/hub/hollow_files.h"
#include "server/hub/hub_client.h"

namespace varve::hub {

// Where among the hollow files a repository's lie: "hf://owner/repo".
std::string hollow_folder(const std::string& repository);

// Adds the files of a GGUF model, or of a checkpoint, to `files`. A checkpoint's settings and
// tokenizer come whole.
Status add_headers(Runtime& runtime, HubClient& hub, std::span<const RemoteFile> remote_files,
                   HollowFiles& files);

// Runs the conversion up to its first weight, and adds its output to `files`.
Status add_converted_header(const convert::Conversion& conversion, convert::Progress& progress,
                            HollowFiles& files);

}  // namespace varve::hub
