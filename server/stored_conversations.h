// The conversation cache's files, as the server and `varve cache` see them: by size and age. An
// engine notices by itself that files have gone.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/seam/runtime.h"

namespace varve {

inline constexpr std::chrono::days kConversationLifetime{7};

inline std::string conversations_folder(const std::string& state) {
  return state + "/conversations";
}

// The blocks of one model identity.
struct StoredModel {
  std::string identity;
  int64_t blocks = 0;
  uint64_t bytes = 0;
  int64_t oldest_unix_ms = 0;
  int64_t newest_unix_ms = 0;
};

Result<std::vector<StoredModel>> survey_conversations(FileSystem& files, const std::string& folder);

// Removes the blocks that were written `age` or more from now, and returns what they were.
Result<std::vector<StoredModel>> remove_conversations(FileSystem& files, const std::string& folder,
                                                      int64_t now_unix_ms, Duration age);

// While it lives, it removes what has expired: at once, and then every hour.
class ConversationExpiry {
 public:
  ConversationExpiry(Runtime& runtime, std::string folder);
  ~ConversationExpiry();

  Status start();

 private:
  void run();
  Status sweep();

  Runtime& runtime_;
  std::string folder_;
  std::unique_ptr<Monitor> monitor_;
  bool closed_ = false;
  std::unique_ptr<Task> task_;
};

}  // namespace varve
