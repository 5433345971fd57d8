#include "sim/import/read/traces.h"

#include <algorithm>
#include <map>

#include "engine/protocol/field.h"
#include "sim/import/read/text.h"

namespace varve::importer {
namespace {

constexpr int64_t kMooncakeBlock = 512;
constexpr int kMaxSubagentDepth = 8;
constexpr double kMaxSeconds = 1e7;

// A field that is wrong counts as missing, so no document's problem() is looked at here.
Count tokens(const Field& count) { return count.number(0, kMaxTokens); }

// The prompts seen so far, as a tree of their blocks.
class Prefixes {
 public:
  struct Shared {
    int64_t blocks = 0;
    size_t entry = 0;  // the latest with all of those blocks
  };

  // Nothing if the request has no hashes.
  std::optional<Shared> add(const Field& request, size_t entry) {
    const Field listed = request["hash_ids"];
    const std::vector<int64_t> hashes = listed.integers(INT64_MIN, INT64_MAX);
    if (!listed.is_array() || (hashes.empty() && listed.item(0).present())) return std::nullopt;
    Shared shared;
    size_t parent = 0;
    for (const int64_t hash : hashes) {
      const auto [node, is_new] =
          nodes_.try_emplace({parent, hash}, Node{nodes_.size() + 1, entry});
      if (!is_new) shared = {shared.blocks + 1, std::exchange(node->second.entry, entry)};
      parent = node->second.id;
    }
    return shared;
  }

 private:
  struct Node {
    size_t id;
    size_t entry;
  };
  std::map<std::pair<size_t, int64_t>, Node> nodes_;
};

class TraceReader {
 public:
  explicit TraceReader(Evidence& evidence) : evidence_(evidence), entries_(evidence.entries) {}

  bool read(const Field& record) {
    if (!record["requests"].present()) return read_mooncake(record);
    const Count block = tokens(record["block_size"]);
    if (!(block > 0)) return false;
    evidence_.note("the sessions have no common clock, so they run one after another");
    Prefixes session;
    const bool is_global = record["hash_id_scope"].text() == "global";
    return read_session(record, *block, is_global ? global_ : session, 0);
  }

 private:
  // Returns the entry with which it shares most.
  size_t add(Request request, const Field& record, int64_t block, Prefixes& prefixes) {
    const auto shared = prefixes.add(record, entries_.size());
    if (shared) request.reused = std::min(shared->blocks * block, *request.prompt_tokens);
    if (request.generated) request.outcome = Outcome::completed;
    entries_.push_back({.request = std::move(request)});
    return shared ? shared->entry : 0;
  }

  // A subagent's requests follow those of its parent, so that each conversation stays whole.
  bool read_session(const Field& session, int64_t block, Prefixes& prefixes, int depth) {
    if (!session["requests"].is_array() || depth > kMaxSubagentDepth) return false;
    const std::vector<Field> records = session["requests"].items();
    bool whole = true;
    for (const Field& record : records) {
      if (record["requests"].present()) continue;
      Request request{.prompt_tokens = tokens(record["in"]), .generated = tokens(record["out"])};
      request.client = 0;
      request.pause_s = record["think_time"].number(0, kMaxSeconds).value_or(0);
      whole = whole && request.prompt_tokens;
      if (request.prompt_tokens) add(std::move(request), record, block, prefixes);
    }
    for (const Field& record : records) {
      if (!record["requests"].present()) continue;
      evidence_.note("subagents run after their session, not inside it");
      whole = read_session(record, block, prefixes, depth + 1) && whole;
    }
    return whole;
  }

  // It continues the conversation whose last prompt it repeats, up to that one's unfinished block.
  bool read_mooncake(const Field& record) {
    const auto milliseconds = record["timestamp"].number(0, 1e15);
    Request request{.prompt_tokens = tokens(record["input_length"]),
                    .generated = tokens(record["output_length"])};
    if (!request.prompt_tokens || !milliseconds) return false;
    fill_in(first_ms_, milliseconds);
    request.at_s = std::clamp((*milliseconds - *first_ms_) / 1000, 0.0, kMaxSeconds);
    const size_t index = add(std::move(request), record, kMooncakeBlock, global_);
    Request& added = *entries_.back().request;
    const Request& earlier = *entries_[index].request;
    const bool continues =
        added.reused > kMooncakeBlock && *added.reused + kMooncakeBlock >= earlier.prompt_tokens;
    added.client = continues ? earlier.client : entries_.size();
    return true;
  }

  Evidence& evidence_;
  std::vector<Entry>& entries_;
  Prefixes global_;
  std::optional<double> first_ms_;
};

}  // namespace

bool is_trace(std::string_view text) {
  const size_t start = text.find_first_not_of(" \n[");
  return start != std::string_view::npos && text[start] == '{' &&
         text.find("\"hash_ids\"") != std::string_view::npos;
}

Status read_trace(const std::string& file, std::string_view text, Evidence& evidence) {
  TraceReader reader(evidence);
  const auto read = [&](const Field& record, size_t number, std::string_view shown) {
    if (!reader.read(record)) evidence.could_not_parse(file, number, shown);
  };
  size_t number = 0;
  if (JsonDocument whole(text, kJsonInFiles); whole.root().is_array()) {
    for (const Field& item : whole.root().items()) {
      read(item, 1, fmt::format("item {} of the array", ++number));
    }
  } else if (whole.root().is_object()) {
    read(whole.root(), 1, text);
  } else {
    for (const std::string_view line : lines_of(text)) {
      ++number;
      if (line.find_first_not_of(' ') == std::string_view::npos) continue;
      read(JsonDocument(line, kJsonInFiles).root(), number, line);
    }
  }
  if (evidence.entries.size() <= kMaxRequests) return {};
  return make_error(ErrorCode::invalid_input, "it has more than {} requests", kMaxRequests);
}

}  // namespace varve::importer
