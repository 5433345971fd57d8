#include "server/hub/download.h"

#include "engine/runtime/log_text.h"
#include "server/hub/digest.h"
#include "server/hub/names.h"

namespace varve::hub {
namespace {

// In a row, without a new byte: about half a minute of pauses.
constexpr int kAllowedFailures = 8;
constexpr size_t kSha1Letters = 40;
constexpr size_t kSha256Letters = 64;

Status check_listing(const RemoteFile& remote) {
  if (!is_safe_path(remote.path)) {
    return make_error(ErrorCode::invalid_input, "the file name '{}' is not safe to store",
                      escape_for_log(remote.path.substr(0, 200)));
  }
  if ((remote.digest.size() != kSha1Letters && remote.digest.size() != kSha256Letters) ||
      remote.digest.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return make_error(ErrorCode::not_found,
                      "the hub withholds the digest of {}, as it does for a gated model; set "
                      "HF_TOKEN to a token that opens it",
                      remote.path);
  }
  return {};
}

// A local copy of the first bytes of a remote file, and their running digest.
class LocalCopy {
 public:
  LocalCopy(const RemoteFile& remote, File& file, Progress& progress)
      : remote_(remote), file_(file), progress_(progress), digest_(start_digest()) {}

  uint64_t bytes() const { return bytes_; }

  Status read_what_is_there() {
    VARVE_ASSIGN(const uint64_t size, file_.size());
    const std::string activity = "checking " + remote_.path;
    std::string piece;
    while (bytes_ < size) {
      piece.resize(std::min(kMiB, size - bytes_));
      VARVE_TRY(file_.read_at(bytes_, std::as_writable_bytes(std::span(piece))));
      digest_.add(piece);
      progress_.advance(activity, bytes_ += piece.size(), size);
    }
    return {};
  }

  Status append(std::string_view piece) {
    if (bytes_ + piece.size() > remote_.bytes) {
      return make_error(ErrorCode::io, "the hub sends more than the {} bytes that it lists",
                        remote_.bytes);
    }
    VARVE_TRY(file_.write_at(bytes_, bytes_of(piece)));
    digest_.add(piece);
    progress_.advance("downloading " + remote_.path, bytes_ += piece.size(), remote_.bytes);
    return {};
  }

  Status clear() {
    bytes_ = 0;
    digest_ = start_digest();
    return file_.resize(0);
  }

  // Ends the digest: clear() before any other use.
  Status verify() {
    const std::string found = digest_.finish();
    if (found == remote_.digest) return {};
    return make_error(ErrorCode::io, "its {} is {}, but the hub lists {}",
                      is_git_object() ? "Git object id" : "SHA-256", found, remote_.digest);
  }

 private:
  bool is_git_object() const { return remote_.digest.size() == kSha1Letters; }

  Digest start_digest() const {
    Digest digest(is_git_object() ? Digest::Kind::sha1 : Digest::Kind::sha256);
    if (is_git_object()) digest.add(fmt::format("blob {}{}", remote_.bytes, '\0'));
    return digest;
  }

  const RemoteFile& remote_;
  File& file_;
  Progress& progress_;
  Digest digest_;
  uint64_t bytes_ = 0;
};

Status fetch_once(HubClient& hub, const RemoteFile& remote, LocalCopy& copy) {
  bool started = false;
  const auto receive = [&](const HttpResponse& response, std::string_view piece) -> Status {
    if (!std::exchange(started, true)) {
      if (response.status != 206) {
        VARVE_TRY(copy.clear());
      } else if (!response.content_range.starts_with(fmt::format("bytes {}-", copy.bytes()))) {
        return Error{ErrorCode::io, "the hub sends another range than the one asked for"};
      }
    }
    return copy.append(piece);
  };
  VARVE_TRY(hub.read(remote, copy.bytes(), receive));
  if (copy.bytes() == remote.bytes) return {};
  return make_error(ErrorCode::closed, "the hub stopped after {} of {} bytes", copy.bytes(),
                    remote.bytes);
}

Status fetch_rest(HubClient& hub, const RemoteFile& remote, LocalCopy& copy) {
  uint64_t most_bytes = copy.bytes();
  for (int failure = 1; copy.bytes() < remote.bytes; ++failure) {
    const Status fetched = fetch_once(hub, remote, copy);
    if (fetched.ok()) break;
    if (copy.bytes() > most_bytes) {
      most_bytes = copy.bytes();
      failure = 1;
    }
    VARVE_TRY(hub.pause_after(fetched.error(), failure, kAllowedFailures));
  }
  return {};
}

// What was there already gets the blame for a wrong digest first.
Status complete(HubClient& hub, Progress& progress, const RemoteFile& remote, File& file) {
  LocalCopy copy(remote, file, progress);
  VARVE_TRY(copy.read_what_is_there());
  for (bool resumed = copy.bytes() > 0;; resumed = false) {
    VARVE_TRY(fetch_rest(hub, remote, copy));
    Status verified = copy.verify();
    if (verified.ok()) return file.sync();
    VARVE_TRY(copy.clear());
    if (!resumed) return verified;
    progress.note(fmt::format("the stored part of {} is wrong; starting again", remote.path));
  }
}

bool is_stored(FileSystem& files, Progress& progress, const RemoteFile& remote,
               const std::string& path) {
  const auto file = files.open(path, OpenMode::read);
  if (!file.ok()) return false;
  LocalCopy copy(remote, **file, progress);
  return copy.read_what_is_there().ok() && copy.verify().ok();
}

std::string partial_path(const std::string& folder, const RemoteFile& remote) {
  return fmt::format("{}/.partial/{}", folder, remote.digest);
}

Status check_room(FileSystem& files, std::span<const RemoteFile> missing,
                  const std::string& folder) {
  uint64_t needed = 0;
  for (const RemoteFile& remote : missing) {
    const Result<FileInfo> partial = files.info(partial_path(folder, remote));
    needed += remote.bytes - (partial.ok() ? std::min(partial->size, remote.bytes) : 0);
  }
  VARVE_ASSIGN(const uint64_t free_bytes, files.free_bytes(folder));
  if (needed <= free_bytes) return {};
  return make_error(ErrorCode::disk_full,
                    "the disk is too full: {} must be downloaded, and {} has {} free; --state-dir "
                    "chooses another place",
                    describe_bytes(needed), folder, describe_bytes(free_bytes));
}

Status download_one(FileSystem& files, HubClient& hub, Progress& progress, const RemoteFile& remote,
                    const std::string& folder) {
  const std::string path = folder + "/" + remote.path;
  VARVE_ASSIGN(const auto file, files.open(partial_path(folder, remote), OpenMode::write));
  VARVE_TRY(complete(hub, progress, remote, *file));
  VARVE_TRY(files.make_directories(path.substr(0, path.rfind('/'))));
  return files.rename(file->path(), path);
}

}  // namespace

Status download(FileSystem& files, HubClient& hub, Progress& progress,
                std::span<const RemoteFile> wanted, const std::string& folder) {
  std::vector<RemoteFile> missing;
  for (const RemoteFile& remote : wanted) {
    VARVE_TRY(check_listing(remote));
    if (!is_stored(files, progress, remote, folder + "/" + remote.path)) missing.push_back(remote);
  }
  VARVE_TRY(files.make_directories(folder + "/.partial"));
  VARVE_TRY(check_room(files, missing, folder));
  for (const RemoteFile& remote : missing) {
    const Status done = download_one(files, hub, progress, remote, folder);
    if (!done.ok()) return done.error().within(remote.path);
  }
  return {};
}

std::string describe_bytes(uint64_t bytes) {
  if (bytes >= 1'000'000'000) return fmt::format("{:.1f} GB", bytes / 1e9);
  if (bytes >= 1'000'000) return fmt::format("{:.1f} MB", bytes / 1e6);
  return fmt::format("{:.1f} kB", bytes / 1e3);
}

}  // namespace varve::hub
