#include "sim/import/read/varve_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "sim/import/read/symptoms.h"

namespace varve::importer {
namespace {

constexpr std::string_view kVarveTime = R"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z )";

Outcome outcome_named(std::string_view word) {
  if (word == "completed") return Outcome::completed;
  if (word == "cancelled") return Outcome::cancelled;
  return word == "rejected" ? Outcome::rejected : Outcome::failed;
}

// The sentence of a line in JSON.
std::optional<std::string> message_in(Patterns& patterns, std::string_view line) {
  const auto found = patterns.find(R"(\{.*"event":.*"message": ?("(?:[^"\\]|\\.)*+"))", line);
  if (!found) return std::nullopt;
  const auto text = nlohmann::json::parse(found->text(1), nullptr, /*allow_exceptions=*/false);
  return text.is_string() ? std::optional(text.get<std::string>()) : std::nullopt;
}

}  // namespace

bool VarveLog::read(std::string_view line) {
  const std::optional<std::string> message = message_in(patterns_, line);
  const std::string_view text = message ? *message : line;
  const bool is_known = read_request(text) || read_failure(text) || read_setup(text) || message ||
                        text.find("reading the header of ") != std::string_view::npos;
  is_this_log_ = is_this_log_ || is_known;
  return is_known || (is_this_log_ && patterns_.find(kVarveTime, line));
}

bool VarveLog::read_request(std::string_view text) {
  const auto found = patterns_.find(
      R"(\brequest (\d{1,12}): (accepted|completed|cancelled|rejected|failed)\b(.*))", text);
  if (!found) return false;
  const int64_t id = *found->count(1);
  const std::string_view rest = found->text(3);
  if (found->text(2) == "accepted" || !open_.contains(id)) {
    open_.erase(id);
    entries.push_back({.request = Request{.overlaps = !open_.empty()}});
    open_[id] = entries.size() - 1;
  }
  Entry& entry = entries[open_[id]];
  Request& request = *entry.request;
  if (const auto prompt = patterns_.find("^: (?:prompt of )?<n> (?:prompt )?tokens", rest)) {
    request.prompt_tokens = prompt->tokens(1);
  }
  if (found->text(2) == "accepted") return true;
  open_.erase(id);
  request.outcome = outcome_named(found->text(2));
  const auto figures = patterns_.find(
      R"(<n> reused, <n> read in <f> s \(<f> tok/s\); <n> generated in <f> s \(<f> tok/s\))", rest);
  if (!figures) return true;
  // After a restart, the figures are of the last engine, which reused what its predecessor had
  // read.
  if (figures->tokens(1) <= request.prompt_tokens && !entry.ends_engine())
    request.reused = figures->tokens(1);
  request.generated = figures->tokens(5);
  if (entry.ends_engine()) return true;
  request.seconds = *figures->number(3) + *figures->number(6);
  if (figures->number(4) > 0) request.prompt_rates = {*figures->number(4)};
  if (figures->number(7) > 0) request.decode_rates = {*figures->number(7)};
  return true;
}

bool VarveLog::read_failure(std::string_view text) {
  if (const auto logits =
          patterns_.find(R"(\brequest (\d{1,12}): (.*logits for position.*not finite))", text)) {
    const auto request = open_.find(*logits->count(1));
    if (request == open_.end()) return true;
    Failure failure = failure_from(patterns_, logits->text(2));
    failure.symptom = Symptom::non_finite;
    fill_in(entries[request->second].failure, std::optional(failure));
    return true;
  }
  const auto found = patterns_.find(
      "(the engine (?:completed (?:nothing|under)|reported: |stopped unasked).*?)"
      R"((?:; sending SIGTERM|; it ended with (?:exit code (\d+)|(signal .*?)) at: (.*))$)",
      text);
  if (!found) return false;
  const Failure failure = failure_from(
      patterns_, fmt::format("{} {} {}", found->text(4), found->text(1), found->text(3)),
      found->count(2));
  if (!dying_) {
    // The line names no request, so it goes to the oldest that has no failure yet.
    const auto request =
        std::ranges::find_if(open_, [&](const auto& one) { return !entries[one.second].failure; });
    if (request == open_.end()) entries.emplace_back();
    dying_ = request == open_.end() ? entries.size() - 1 : request->second;
    entries[*dying_].failure = failure;
  }
  merge_failure(*entries[*dying_].failure, failure);
  if (!found->text(4).empty()) dying_.reset();
  return true;
}

bool VarveLog::read_setup(std::string_view text) {
  if (const auto serving =
          patterns_.find(R"(\bserving .* format, context of <n> tokens\))", text)) {
    // A new server counts its requests from 1 again.
    open_.clear();
    dying_.reset();
    flags.emplace("--max-context", std::to_string(*serving->count(1)));
    return true;
  }
  if (const auto ready =
          patterns_.find(R"(\bthe engine is ready on ([ -~]{1,80}?) after \d)", text)) {
    if (evidence_.setup.gpu.empty() && !ready->text(1).starts_with("CPU"))
      evidence_.setup.gpu = ready->text(1);
    return true;
  }
  const auto plan = patterns_.find(R"(: (with the MTP layer, )?weights \d+ MiB, KV )", text);
  if (plan && !plan->text(1).empty()) evidence_.setup.has_mtp = true;
  if (const auto vram = patterns_.find(R"(\d+ of <n> MiB of VRAM were free)", text)) {
    fill_in(evidence_.setup.vram_gb, Count((*vram->count(1) + 512) / 1024));
  }
  const auto ram = patterns_.find(R"(\d+ of <n> MiB of RAM were available)", text);
  if (ram) fill_in(evidence_.setup.ram_gb, Count((*ram->count(1) + 512) / 1024));
  return plan || ram;
}

}  // namespace varve::importer
