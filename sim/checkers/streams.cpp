#include "sim/checkers/checkers.h"
#include "sim/checkers/excuses.h"

namespace varve::sim {
namespace {

// Agents send a request again after a long silence, so a stream has an event every few seconds.
constexpr Duration kLongestSilence = 10s;

}  // namespace

void check_streams(const History& history, Findings findings) {
  for (const Attempt& attempt : history.attempts) {
    const Reply& reply = attempt.reply;
    if (!reply.malformed.empty()) {
      findings.add(attempt.ended, "{}: {}", attempt.client, reply.malformed);
    } else if (attempt.end == Attempt::End::answered && reply.finished == reply.error.has_value()) {
      findings.add(attempt.ended, "{}: the response has {}", attempt.client,
                   reply.finished ? "both a finish and an error" : "neither a finish nor an error");
    }
    if (attempt.stream &&
        attempt.longest_silence >
            kLongestSilence + connection_held_up(history, attempt.connected, attempt.ended)) {
      findings.add(attempt.ended, "{}: the stream was silent for {:.0f} s", attempt.client,
                   to_seconds(attempt.longest_silence));
    }
  }
}

}  // namespace varve::sim
