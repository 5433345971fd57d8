#pragma once

#include <string>

#include "engine/protocol/options.h"
#include "engine/seam/runtime.h"
#include "server/api/defaults.h"
#include "server/api/prompt_caches.h"
#include "server/api/work_queue.h"
#include "server/chat/chat_model.h"
#include "server/http/http_server.h"
#include "server/pictures/pixel_cache.h"
#include "server/recorder/recorder.h"
#include "server/supervisor/supervisor.h"

namespace varve::api {

struct RefusedKeys {
  Instant next_line;
  int64_t unlogged = 0;
};

// What the routes work with.
struct Service {
  Runtime& runtime;
  const Options& options;  // with max_context and model_name resolved
  const chat::ChatModel& model;
  supervisor::Supervisor& supervisor;
  recorder::Recorder& recorder;
  RequestDefaults defaults;
  Instant started;
  std::optional<pictures::Scale> picture_scale;  // unset: the model sees none
  int64_t utc_offset_s = 0;
  PromptCaches prompts;
  pictures::PixelCache pixels;
  RefusedKeys refused_keys;
  // See RequestWork.
  WorkQueue reading;
  WorkQueue expanding;
  // Each is counted by a Occupancy.
  int64_t drawing_timeline = 0;
  int64_t in_session_folder = 0;
  int64_t grammar_bytes = 0;
  const http::Server* http = nullptr;  // set before any route is called
};

}  // namespace varve::api
