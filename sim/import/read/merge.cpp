#include "sim/import/read/merge.h"

#include <algorithm>

#include "sim/import/read/symptoms.h"

namespace varve::importer {
namespace {

// How many requests the server's log may have missed in a row.
constexpr ptrdiff_t kLookAhead = 2000;

bool differ(Count one, Count other) { return one && other && one != other; }
bool agree(Count one, Count other) { return one && one == other; }

bool are_the_same(const Entry& engine, const Entry& server) {
  if (engine.ends_engine() || !server.request) return engine.ends_engine() && server.failure;
  const Request& ours = *engine.request;
  const Request& theirs = *server.request;
  // A batch's line has the prompt alone, and a short prompt has no line of the server's.
  if (ours.about_generated && !theirs.prompt_tokens) return ours.outcome == theirs.outcome;
  if (ours.outcome == Outcome::failed || theirs.outcome == Outcome::failed) {
    return ours.outcome == theirs.outcome;
  }
  // Until a request has ended, the server's count is only how far it had got.
  const Count generated = theirs.outcome ? theirs.generated : Count();
  return !differ(ours.prompt_tokens, theirs.prompt_tokens) && !differ(ours.generated, generated) &&
         (agree(ours.prompt_tokens, theirs.prompt_tokens) || agree(ours.generated, generated));
}

// The engine knows the figures best, and the server how the request ended and how its pace changed.
Entry merged(Entry entry, const Entry& server) {
  fill_in(entry.failure, server.failure);
  if (server.failure) merge_failure(*entry.failure, *server.failure);
  if (!server.request) return entry;
  Request& request = *entry.request;
  const Request& theirs = *server.request;
  fill_in(request.prompt_tokens, theirs.prompt_tokens);
  fill_in(request.generated, theirs.generated);
  fill_in(request.read_tokens, theirs.read_tokens);
  fill_in(request.seconds, theirs.seconds);
  if (theirs.outcome && !entry.failure) request.outcome = theirs.outcome;
  if (request.prompt_rates.empty()) request.prompt_rates = theirs.prompt_rates;
  if (request.decode_rates.empty()) request.decode_rates = theirs.decode_rates;
  request.overlaps = request.overlaps || theirs.overlaps;
  return entry;
}

}  // namespace

std::vector<Entry> merge_logs(const std::vector<Entry>& engine, const std::vector<Entry>& server) {
  std::vector<Entry> entries;
  // The server's own entries follow the engine's own: reports quote the healthy requests from the
  // one log, and the failure from the other.
  std::vector<Entry> server_only;
  auto next = engine.begin();
  const auto catch_up = [&](auto until) {
    entries.insert(entries.end(), next, until);
    entries.insert(entries.end(), server_only.begin(), server_only.end());
    server_only.clear();
  };
  for (const Entry& entry : server) {
    const auto last = next + std::min(kLookAhead, engine.end() - next);
    const auto same =
        std::find_if(next, last, [&](const Entry& other) { return are_the_same(other, entry); });
    if (same == last) {
      server_only.push_back(entry);
      continue;
    }
    catch_up(same);
    entries.push_back(merged(*same, entry));
    next = same + 1;
  }
  catch_up(engine.end());
  return entries;
}

}  // namespace varve::importer
