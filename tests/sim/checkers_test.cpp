// Each checker is shown a real run with one thing made wrong.
#include "sim/run/probes.h"
#include "sim/run/simulation.h"
#include "sim/scenario/event_pattern.h"
#include "tests/support/results.h"

namespace varve::sim {
namespace {

constexpr std::string_view kScenario = R"({
  "version": 1, "slowdown": 3000, "options": {"watchdog-s": 2, "max-context": 128},
  "clients": [{"sampler": "penalised", "turns": [{"tokens": 20, "max_tokens": 12},
                                                 {"tokens": 5, "max_tokens": 12, "pause_s": 9}]}],
  "faults": [{"kind": "engine-crash", "stage": "decode"}]})";

struct Spoiler {
  std::string checker;
  std::string words;
  std::function<void(History&)> spoil;
};

void add_line(History& history, Duration when, const char* event, const LogFields& fields) {
  history.log.push_back(LogLine::of(when, "server", {LogLevel::info, event, "", fields}));
}

void erase_lines(History& history, std::string_view pattern) {
  const EventPattern unwanted = must(EventPattern::parse(pattern));
  std::erase_if(history.log,
                [&](const LogLine& line) { return unwanted.matches(line.event, line.fields); });
}

EngineRequest& first_request(History& history) { return history.requests.begin()->second; }

HealthReading& reading_at(History& history, Duration time) {
  return *std::ranges::find_if(history.health, [&](const auto& r) { return r.asked > time; });
}

std::vector<Spoiler> spoilers() {
  using End = Attempt::End;
  return {
      {"tokens", "cold and alone", [](History& h) { ++first_request(h).tokens[0].logit_hash; }},
      {"tokens", "twice", [](History& h) { first_request(h).breaches = {"twice"}; }},
      {"texts", "its tokens spell", [](History& h) { h.attempts[0].reply.text += "x"; }},
      {"texts", "its tokens spell", [](History& h) { h.attempts[0].reply.text.pop_back(); }},
      {"texts", "lacks its last", [](History& h) { h.attempts[0].question = "another's"; }},
      {"texts", "was told of", [](History& h) { ++h.attempts[0].reply.answer_tokens; }},
      {"texts", "no engine gave", [](History& h) { h.attempts[0].id = 99; }},
      {"endings", "had no ending", [](History& h) { h.attempts[0].end = End::overdue; }},
      {"endings", "cut off", [](History& h) { h.attempts[0].end = End::cut; }},
      {"endings", "no fault explains", [](History& h) { h.attempts[0].reply.error = "sorry"; }},
      {"endings", "no fault explains",
       [](History& h) {
         h.engines.insert(h.engines.begin(), 4, EngineLife(h.engines[0]));
         h.attempts[1].reply.error = "there is no working engine";
       }},
      {"endings", "has 0 endings", [](History& h) { erase_lines(h, "request_ended"); }},
      {"endings", "has 2 endings",
       [](History& h) {
         add_line(h, 1s, "request_ended", {{"request", 1}, {"outcome", "failed"}});
       }},
      {"endings", "went on",
       [](History& h) {
         h.attempts[1].end = End::left;
         h.attempts[1].ended -= 5s;
       }},
      {"endings", "beyond --max", [](History& h) { h.options.server.max_requests = 0; }},
      {"endings", "once the faults", [](History& h) { h.last_request_completed = false; }},
      {"streams", "neither", [](History& h) { h.attempts[0].reply.finished = false; }},
      {"streams", "garbled", [](History& h) { h.attempts[0].reply.malformed = "garbled"; }},
      {"streams", "silent", [](History& h) { h.attempts[0].longest_silence = 1min; }},
      {"deaths", "no fault explains", [](History& h) { h.firings.clear(); }},
      {"deaths", "no fault explains",
       [](History& h) { h.scenario.faults[0] = {faults::Kind::stream_stall, {}, 500ms}; }},
      {"deaths", "outlasted",
       [](History& h) {
         h.scenario.faults[0].kind = faults::Kind::stream_stuck;
         h.options.engine.device_timeout_s = 0.5;
         add_line(h, h.engines[0].died, "engine_sigterm", {{"kind", "stall"}});
       }},
      {"deaths", "does not say", [](History& h) { erase_lines(h, "engine_failed signal=11"); }},
      {"deaths", "predecessor", [](History& h) { h.engines[0].exited = h.engines[1].ready; }},
      {"deaths", "after SIGTERM", [](History& h) { h.servers[0].status.code = 1; }},
      {"deaths", "unasked", [](History& h) { h.shut_down = kNever; }},
      {"health", "no engine is ready", [](History& h) { h.engines[1].ready = 1h; }},
      {"health", "that works", [](History& h) { reading_at(h, 6s).status = "degraded"; }},
      {"health", "with status", [](History& h) { reading_at(h, 6s).code = 503; }},
      {"health", "within a second", [](History& h) { reading_at(h, 6s).answered += 2s; }},
      {"health", "without progress", [](History& h) { erase_lines(h, "request_ended request=1"); }},
      {"leaks", "sockets", [](History& h) { ++h.holdings->server_sockets; }},
      {"leaks", "requests", [](History& h) { ++h.holdings->requests; }},
      {"leaks", "tasks", [](History& h) { h.holdings->server_tasks += 10; }},
      {"leaks", "graphs", [](History& h) { h.holdings->graphs = 99; }},
      {"leaks", "buffers", [](History& h) { ++h.holdings->new_device_buffers; }},
      {"leaks", "cancelled", [](History& h) { first_request(h).tokens_after_cancel = 99; }},
      {"ledger", "the ledger has", [](History& h) { h.holdings->vram_bytes += kGiB; }},
      {"ledger", "over --vram-limit-mib",
       [](History& h) {
         h.options.engine.vram_limit_mib = 1;
         h.holdings->ledger_bytes = kGiB;
       }},
      {"expectations", "completed is 2", [](History& h) { h.scenario.expect.completed = 3; }},
      {"events", "lacks 'eureka'", [](History& h) { add_line(h, 1s, "eureka", {}); }},
      {"events", "field 'port'", [](History& h) { add_line(h, 1s, "listening", {{"port", 1}}); }},
      {"expectations", "no event",
       [](History& h) { h.scenario.expect.events = {"engine_failed signal=9"}; }},
      {"expectations", "an event",
       [](History& h) { h.scenario.expect.absent_events = {"engine_failed layer"}; }},
      {"expectations", "no log line", [](History& h) { h.scenario.expect.log = {"eureka"}; }},
      {"expectations", "a log line", [](History& h) { h.scenario.expect.not_in_log = {"SEGV"}; }},
      {"expectations", "paused", [](History& h) { h.scenario.expect.longest_pause = 1ms; }},
      {"expectations", "never fired", [](History& h) { h.scenario.faults.emplace_back(); }},
  };
}

std::string describe(const std::vector<Violation>& violations, std::string_view checker = "") {
  std::string text;
  for (const Violation& violation : violations) {
    if (checker.empty() || violation.checker == checker) text += violation.detail + "\n";
  }
  return text;
}

TEST(Checkers, TheLogsWordingChangesNothing) {
  Models models;
  for (uint64_t seed = 1; seed <= 5; ++seed) {
    const Scenario scenario = draw_scenario(seed);
    const auto worded = must(simulate(scenario, seed, models));
    const auto blank = must(simulate(scenario, seed, models, {.blanks_log = true}));
    ASSERT_NE(worded.history.log.front().text, blank.history.log.front().text);
    EXPECT_EQ(describe(blank.violations), "");
    EXPECT_EQ(probes_reached(blank.history), probes_reached(worded.history));
    EXPECT_EQ(blank.digest, worded.digest);
  }
}

TEST(Checkers, EachCanFail) {
  Models models;
  const auto run = must(simulate(must(parse_scenario(kScenario)), 1, models));
  ASSERT_EQ(describe(run.violations), "");
  for (const Spoiler& spoiler : spoilers()) {
    History history = run.history;
    spoiler.spoil(history);
    EXPECT_THAT(describe(check_all(history, run.reference), spoiler.checker),
                testing::HasSubstr(spoiler.words));
  }
}

}  // namespace
}  // namespace varve::sim
