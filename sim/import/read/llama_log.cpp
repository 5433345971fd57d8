#include "sim/import/read/llama_log.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sim/import/read/symptoms.h"

namespace varve::importer {
namespace {

constexpr size_t kMostRunning = 256;
// The server's own prefix, with and without its time, and the library's lines at a start.
constexpr std::string_view kLlamaLine =
    R"(\d+\.\d\d\.\d{3}\.\d{3} [DIWE] |\b(?:srv|cmn|que|res) {1,13}[\w:() ]{1,12}: )"
    R"(|(?:^|\]: )(?:llama_\w+|ggml_\w+|common_\w+|print_info|load|load_tensors|system_info|build|main): )";

// As Go prints one: "512.3ms", "1m2.5s".
double seconds_in(Patterns& patterns, std::string_view duration) {
  double seconds = 0;
  for (const Match& part : patterns.find_all("<f>(h|ms|m|s)", duration)) {
    const std::string_view unit = part.text(2);
    seconds += *part.number(1) * (unit == "h" ? 3600 : unit == "m" ? 60 : unit == "s" ? 1 : 1e-3);
  }
  return seconds;
}

}  // namespace

bool LlamaLog::read(std::string_view line) {
  const bool is_known = read_slot(line) || (last_ != nullptr && read_timing(line, *last_)) ||
                        read_ollama(line) || read_access(line) || read_server(line) ||
                        read_death(line) || patterns_.find(kLlamaLine, line);
  is_this_log_ = is_this_log_ || is_known;
  return is_known;
}

bool LlamaLog::read_slot(std::string_view line) {
  const auto found =
      patterns_.find(R"(\bslot +[\w:()]+: id +\d+ \| task (-?\d{1,12}) \|(.*))", line);
  if (!found) return false;
  const std::string_view text = found->text(2);
  // Other lines may name the task that the slot had before.
  const bool is_of_work = patterns_
                              .find(
                                  "processing task|new prompt|prompt processing|stop "
                                  "processing|eval time|n_(gen|decoded) =|^ *$",
                                  text)
                              .has_value();
  if (found->count(1) < 0 || !is_of_work) return true;
  Task& task = task_of(*found->count(1));
  last_ = &task;
  if (const auto end =
          patterns_.find("stop processing: n_(?:tokens|past) = <n>(?:, truncated = (1))?", text)) {
    if (end->text(2).empty()) task.held = end->tokens(1);
    task.is_running = false;
    std::erase(running_, &task);
  } else if (!read_timing(text, task)) {
    read_progress(text, task);
  }
  return true;
}

void LlamaLog::read_progress(std::string_view text, Task& task) {
  Request& request = *task.entry.request;
  if (const auto prompt =
          patterns_.find(R"(new prompt.*(?:task\.n_tokens|n_prompt_tokens) = <n>)", text)) {
    request.prompt_tokens = prompt->tokens(1);
  } else if (const auto old =
                 patterns_.find("prompt processing progress, n_(?:tokens|past) = <n>", text)) {
    request.read_tokens = old->tokens(1);
  } else if (const auto read = patterns_.find(
                 "prompt processing, n_tokens = +<n>, progress = <f>, t = +<f> s / <f> tokens",
                 text)) {
    // The count leaves out what was reused and the progress does not, so the length is a least one.
    const double progress = std::clamp(*read->number(2), 0.01, 1.0);
    const double tokens = static_cast<double>(*read->count(1)) / progress;
    request.about_prompt_tokens = std::llround(std::min<double>(tokens, kMaxTokens));
    request.read_tokens = read->tokens(1);
    request.prompt_rates = {*read->number(4)};
  } else if (const auto answer = patterns_.find(
                 "n_(?:gen|decoded) = +<n>, tg = +<f> t/s(?:, tg_3s = +<f>)?", text)) {
    request.generated = answer->tokens(1);
    request.decode_rates.push_back(answer->number(3).value_or(*answer->number(2)));
  }
}

bool LlamaLog::read_timing(std::string_view text, Task& task) {
  const auto found = patterns_.find(
      R"((prompt eval|\beval|total) time = +<f> ms / +<n> (?:tokens|runs)(?:.*, +<f> tokens per second)?)",
      text);
  if (!found) return false;
  Request& request = *task.entry.request;
  const std::optional<double> rate = found->number(4);
  if (found->text(1) == "total") {
    request.seconds = *found->number(2) / 1000;
  } else if (found->text(1) == "eval") {
    request.generated = found->tokens(3);
    if (!request.outcome) request.outcome = Outcome::completed;
    if (rate > 0 && request.decode_rates.empty()) request.decode_rates = {*rate};
  } else {
    task.evaluated = found->tokens(3);
    if (rate > 0) request.prompt_rates = {*rate};
  }
  return true;
}

bool LlamaLog::read_server(std::string_view line) {
  if (const auto error = patterns_.find("send_error: task id = <n>, error: (.*)", line)) {
    Request& request = *task_of(*error->count(1)).entry.request;
    const auto too_long = patterns_.find(
        R"(request (?:\(<n> tokens\) )?exceeds the available context)", error->text(2));
    request.outcome = too_long ? Outcome::rejected : Outcome::failed;
    if (too_long) fill_in(request.prompt_tokens, too_long->tokens(1));
  } else if (const auto cancel = patterns_.find("cancel task, id_task = <n>", line)) {
    Task& task = task_of(*cancel->count(1));
    fill_in(task.entry.request->outcome, std::optional(Outcome::cancelled));
    // One that was still queued has no other line.
    if (&task != last_ && &task == &tasks_.back() && !task.held) {
      task.is_running = false;
      std::erase(running_, &task);
    }
  } else if (const auto slots = patterns_.find(
                 "initializing(?: slots)?, n_slots = <n>(?:, n_ctx_slot = <n>)?", line)) {
    note_start();
    flags.emplace("--parallel", std::to_string(*slots->count(1)));
    if (slots->count(2)) flags.emplace("--max-context", std::to_string(*slots->count(2)));
  } else if (
      const auto card = patterns_.find(
          R"((?:- |using device )(?:CUDA|ROCm|Vulkan)\d+ +(?:: |\()([ -'*-~]{1,80}?)(?: \(<n> MiB,|\)))",
          line)) {
    if (evidence_.setup.gpu.empty()) evidence_.setup.gpu = card->text(1);
    if (card->count(2)) fill_in(evidence_.setup.vram_gb, Count((*card->count(2) + 512) / 1024));
  } else {
    const auto context = patterns_.find("\\bn_ctx_(?:per_)?seq +[=(] ?<n>", line);
    if (context) flags.emplace("--max-context", std::to_string(*context->count(1)));
    return context.has_value();
  }
  return true;
}

bool LlamaLog::read_ollama(std::string_view line) {
  const auto found =
      patterns_.find(R"re(\btime=\S+ level=[A-Z]+ source=\S+ msg=(?|"([^"]*)"|(\S*))(.*))re", line);
  if (!found) return false;
  const std::string_view message = found->text(1);
  const std::string_view fields = found->text(2);
  const auto total = patterns_.find(R"(\btotal="<f> GiB")", fields);
  const Count total_gb = total ? Count(std::llround(*total->number(1))) : Count();
  Setup& setup = evidence_.setup;
  if (message == "system memory") {
    fill_in(setup.ram_gb, total_gb);
  } else if (message == "inference compute" && !patterns_.find("library=cpu", fields)) {
    const auto name = patterns_.find(R"re((?:description|name)="([ !#-~]{1,80})")re", fields);
    if (name && setup.gpu.empty()) setup.gpu = name->text(1);
    fill_in(setup.vram_gb, total_gb);
  } else if (message == "starting llama-server" || message == "starting runner") {
    note_start();
  } else if (patterns_.find(
                 "^llama[- ](server|runner) (terminated|process no longer running)|^post predict$"
                 "|^llama-server (completion|chat) error",
                 message)) {
    if (patterns_.find("context canceled", fields)) return true;
    const auto code = patterns_.find(R"(exit status (?:(\d{1,10})\b|0x([0-9a-f]{8})))", fields);
    Count exit_code = code ? code->count(1) : Count();
    if (code && !exit_code) exit_code = std::stoll(std::string(code->text(2)), nullptr, 16);
    add_death(failure_from(patterns_, fields, exit_code));
  } else if (const auto slot = patterns_.find(R"(\bprompt=<n> used=<n>)", fields);
             slot && message == "loading cache slot") {
    // The runners of 2025 and earlier say only this, and only with OLLAMA_DEBUG.
    Task& task = begin_task();
    task.entry.request->prompt_tokens = slot->tokens(1);
    if (slot->count(2) <= slot->tokens(1)) task.entry.request->reused = slot->tokens(2);
  }
  return true;
}

// Ollama's line for a request that has ended.
bool LlamaLog::read_access(std::string_view line) {
  const auto found = patterns_.find(
      R"re(\[GIN\] [\d/ :-]+\| *(\d{3}) *\| *(\S+) *\|[^|]*\| *([A-Z]+) +"([^"]*)")re", line);
  if (!found) return false;
  if (found->text(3) != "POST" ||
      !patterns_.find(
          "^/(api/(chat|generate)|v1/(chat/completions|completions|responses|messages))(\\?|$)",
          found->text(4))) {
    return true;
  }
  if (unanswered_.empty()) begin_task();
  const auto ended = std::ranges::find(unanswered_, false, &Task::is_running);
  Task& task = ended != unanswered_.end() ? **ended : *unanswered_.front();
  std::erase(unanswered_, &task);
  Request& request = *task.entry.request;
  const int64_t status = *found->count(1);
  fill_in(request.seconds, std::optional(seconds_in(patterns_, found->text(2))));
  fill_in(request.outcome, std::optional(status == 499   ? Outcome::cancelled
                                         : status >= 500 ? Outcome::failed
                                         : status >= 400 ? Outcome::rejected
                                                         : Outcome::completed));
  if (std::ranges::none_of(by_id_, [&](const auto& known) { return known.second == &task; })) {
    task.is_running = false;
    std::erase(running_, &task);
  }
  return true;
}

// The last words of the library, of Go's runtime, or of the shell that ran the server.
bool LlamaLog::read_death(std::string_view line) {
  const bool is_fatal =
      patterns_
          .find(
              R"(:\d+: GGML_ASSERT\(|(^|\]: |\d [DIWE] )((CUDA|ROCm) error: |SIG(SEGV|ABRT|BUS|ILL): |terminate called| +what\(\): ))"
              R"(|(^|: line \d+: +\d+ )(Segmentation fault|Aborted|Killed|Bus error)\b)",
              line)
          .has_value();
  if (!is_fatal || !is_this_log_) return false;
  add_death(failure_from(patterns_, line));
  return true;
}

LlamaLog::Task& LlamaLog::task_of(int64_t id) {
  Task*& task = by_id_[id];
  if (task == nullptr) task = &begin_task();
  if (by_id_.size() > 4 * kMostRunning && by_id_.begin()->first != id) by_id_.erase(by_id_.begin());
  return *task;
}

LlamaLog::Task& LlamaLog::begin_task() {
  Task& task = tasks_.emplace_back();
  task.entry.request->overlaps = !running_.empty();
  if (running_.size() == kMostRunning) running_.erase(running_.begin());
  if (unanswered_.size() == kMostRunning) unanswered_.pop_front();
  running_.push_back(&task);
  unanswered_.push_back(&task);
  return task;
}

void LlamaLog::add_death(const Failure& failure) {
  if (dead_ == nullptr) {
    dead_ = running_.empty() ? &tasks_.emplace_back(Task{.entry = {}}) : running_.front();
    dead_->entry.failure = failure;
  }
  merge_failure(*dead_->entry.failure, failure);
  for (Task* task : std::exchange(running_, {})) {
    task->is_running = false;
    task->entry.request->outcome = Outcome::failed;
  }
}

void LlamaLog::note_start() {
  if (!running_.empty()) {
    evidence_.note(
        "the server starts again while a request runs, which is taken for a silent exit");
    add_death({});
  }
  by_id_.clear();
  last_ = dead_ = nullptr;
}

std::vector<Entry> LlamaLog::finish() {
  for (Task* task : running_) {
    // A working server lets go of a cancelled request after one step.
    if (task->entry.request->outcome == Outcome::cancelled) {
      task->entry.failure = {.symptom = Symptom::silence};
      evidence_.facts.emplace_back("A request was cancelled, and its slot never let it go");
      break;
    }
    evidence_.note("the log ends while a request runs");
  }
  std::vector<Entry> entries;
  for (Task& task : tasks_) {
    if (std::optional<Request>& request = task.entry.request) {
      // The last token is drawn, and never read.
      if (task.evaluated && request->generated &&
          task.held >= *task.evaluated + *request->generated - 1) {
        fill_in(request->prompt_tokens,
                Count(*task.held - std::max<int64_t>(*request->generated - 1, 0)));
      }
      if (task.evaluated && task.evaluated <= request->prompt_tokens) {
        request->reused = *request->prompt_tokens - *task.evaluated;
      }
      fill_in(request->about_prompt_tokens, task.evaluated ? task.evaluated : task.held);
    }
    entries.push_back(task.entry);
  }
  return entries;
}

}  // namespace varve::importer
