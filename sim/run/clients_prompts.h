// Writes each prompt anew from what its client meant to send, with none of the server's reading of
// requests and none of its caches.
#pragma once

#include "sim/checkers/checkers.h"
#include "sim/run/models.h"

namespace varve::sim {

// By index into History::attempts. One with a picture that cannot be shown is left out, since the
// server writes a note of its own in its place.
std::map<size_t, ClientsPrompt> write_clients_prompts(const History& history,
                                                      const chat::ChatModel& chat,
                                                      const ModelFiles& model);

}  // namespace varve::sim
