#pragma once

#include <span>
#include <string>

#include "server/hub/hub_client.h"

namespace varve::hub {

// Puts files below `folder`, whose lock the caller holds. A file gets its name only once its digest
// is right; until then it lies in .partial/, where a later call resumes it.
Status download(FileSystem& files, HubClient& hub, Progress& progress,
                std::span<const RemoteFile> wanted, const std::string& folder);

// "1.5 GB"
std::string describe_bytes(uint64_t bytes);

}  // namespace varve::hub
