#pragma once

#include <span>
#include <string>

#include "server/hub/hub_client.h"

namespace varve::hub {

// Whether the hub's words about a file are safe to act on.
Status check_listing(const RemoteFile& remote);

// Puts files below `folder`, whose lock the caller holds. They get their names only once all their
// digests are right, so that no model is left with shards of two revisions. Until then they lie in
// .partial/, where a later call resumes them. The disk must also have room for `later_bytes`.
Status download(FileSystem& files, HubClient& hub, convert::Progress& progress,
                std::span<const RemoteFile> wanted, const std::string& folder,
                uint64_t later_bytes);

// Frees the space of a file that will not be resumed.
void discard_partial(FileSystem& files, const std::string& folder, const std::string& digest);

uint64_t total_bytes(std::span<const RemoteFile> files);

// "1.5 GB"
std::string describe_bytes(uint64_t bytes);

}  // namespace varve::hub
