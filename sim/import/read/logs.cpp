#include "sim/import/read/logs.h"

#include <algorithm>

#include "sim/import/read/merge.h"
#include "sim/import/read/prose.h"
#include "sim/import/read/text.h"

namespace varve::importer {
namespace {

constexpr size_t kMaxLineBytes = 8192;
constexpr size_t kMaxProseBytes = 1 << 20;

// Anything may stand before it: a time stamp, a quotation mark, a service's name.
constexpr std::string_view kLogMarker = R"(\[strata\] |\bstrata(?: [a-z]+){1,2}: )";
constexpr std::string_view kFence = R"(^[ >]*(```|~~~))";
constexpr std::string_view kBlankOrCut = R"(^[ >.\[\]()]*+(…[ \])]*)?$)";
// A request's line or a stall's that an editor or a terminal has wrapped.
constexpr std::string_view kUnfinished =
    R"(strata serve: (prompt \d(?!.*generated in \d+ ms.*(checkpoints|\) *$))|no progress(?!.*issue)|stall report(?!.*step)))";

// Where the answer's count and the prompt's progress tell the stage that the message does not.
void place_failure(Entry& entry) {
  if (!entry.failure || !entry.request) return;
  Failure& failure = *entry.failure;
  const Request& request = *entry.request;
  if (failure.stage.empty() && request.generated > 0) failure.stage = "decode";
  if (failure.stage.empty() && request.read_tokens) failure.stage = "prefill";
  if (failure.stage == "prefill") fill_in(failure.position, request.read_tokens);
}

}  // namespace

Status LogReader::read(const std::string& file, std::string_view text) {
  std::vector<std::string_view> lines = lines_of(text);
  for (std::string_view& line : lines) line = line.substr(0, kMaxLineBytes);
  const auto is_marked = [&](std::string_view line) {
    return patterns_.find(kLogMarker, line).has_value();
  };
  const auto is_fence = [&](std::string_view line) {
    return patterns_.find(kFence, line).has_value();
  };
  // In a file that is nothing but a log, no line is prose.
  bool in_log = std::ranges::none_of(lines, is_fence) &&
                std::ranges::count_if(lines, is_marked) * 2 > std::ssize(lines);

  for (size_t index = 0; index < lines.size(); ++index) {
    const size_t number = index + 1;
    std::string line(lines[index]);
    if (is_fence(line)) {
      in_log = !in_log;
      continue;
    }
    while (index + 1 < lines.size() && index < number + 2 && patterns_.find(kUnfinished, line) &&
           !is_marked(lines[index + 1]) && !is_fence(lines[index + 1])) {
      const std::string_view rest = lines[++index];
      line += fmt::format(" {}", rest.substr(std::min(rest.size(), rest.find_first_not_of(" >"))));
    }
    if (read_log_line(line) || patterns_.find(kBlankOrCut, line)) continue;
    if (in_log || is_marked(line)) evidence_.could_not_parse(file, number, line);
    if (prose_.size() < kMaxProseBytes) prose_ += line + "\n";
  }
  if (std::max({engine_.entries.size(), server_.entries.size(), varve_.entries.size(),
                llama_.size()}) <= kMaxRequests)
    return {};
  return make_error(ErrorCode::invalid_input, "it has more than {} requests", kMaxRequests);
}

bool LogReader::read_log_line(std::string_view line) {
  if (engine_.read(line)) return true;
  const auto rest = patterns_.find(R"(\[strata\] +(.*))", line);
  return rest ? server_.read(rest->text(1)) : llama_.read(line) || varve_.read(line);
}

void LogReader::finish() {
  server_.finish();
  evidence_.entries = merge_logs(engine_.entries, server_.entries);
  std::ranges::copy(varve_.entries, std::back_inserter(evidence_.entries));
  std::ranges::copy(llama_.finish(), std::back_inserter(evidence_.entries));
  add_what_prose_tells();
  read_setup(patterns_, prose_, evidence_.setup);
  for (const auto& [name, value] : varve_.flags) evidence_.setup.add_flag(name, value);
  for (const auto& [name, value] : llama_.flags) evidence_.setup.add_flag(name, value);
  for (Entry& entry : evidence_.entries) place_failure(entry);
}

// Prose often repeats the logs, so it adds only what they lack altogether.
void LogReader::add_what_prose_tells() {
  std::vector<Entry>& entries = evidence_.entries;
  if (entries.empty()) {
    entries = read_listed_requests(patterns_, prose_);
    for (const Match& quoted : patterns_.find_all("`([^`\n]{1,300})`", prose_))
      server_.read(quoted.text(1));
    entries.insert(entries.end(), server_.entries.begin(), server_.entries.end());
    if (!entries.empty())
      evidence_.note("there is no log; the requests come from the report's words");
  }

  const std::optional<Failure> told = read_told_failure(patterns_, prose_);
  if (!told) return;
  for (Entry& entry : entries) {
    if (!entry.failure || (told->ends_engine() && entry.failure->symptom == Symptom::non_finite))
      continue;
    fill_in(entry.failure->exit_code, told->exit_code);
    if (entry.failure->symptom != Symptom::silence || !told->ends_engine()) return;
    entry.failure.reset();
  }
  // The word alone is no report.
  if (entries.empty() && !told->ends_engine()) return;
  evidence_.note(fmt::format("no log shows the {}; it comes from the report's words",
                             told->ends_engine() ? "engine's exit" : "silence"));
  if (entries.empty() || !entries.back().request || entries.back().request->outcome)
    entries.emplace_back();
  entries.back().failure = told;
  if (entries.back().request && told->ends_engine())
    entries.back().request->outcome = Outcome::failed;
}

}  // namespace varve::importer
