#pragma once

#include <algorithm>
#include <string_view>
#include <tuple>

#include "server/recorder/recording.h"

// The names under which things are recorded. They are the format: a name never changes, and the
// reader leaves a field that a recording lacks at its default. A struct that gains a field does not
// compile here until the field is named, so nothing is recorded, or left out, by accident.
namespace varve::recorder {

template <class T>
struct Schema;

template <class Enum>
constexpr bool count_from_zero(std::initializer_list<Enum> values) {
  int expected = 0;
  return std::ranges::all_of(values,
                             [&](Enum value) { return static_cast<int>(value) == expected++; });
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names
#define VARVE_RECORD(Type, name, ...)                         \
  template <>                                                 \
  struct Schema<Type> {                                       \
    static constexpr std::string_view kName = name;           \
    static constexpr std::string_view kFields = #__VA_ARGS__; \
    static auto fields([[maybe_unused]] auto& value) {        \
      __VA_OPT__(auto& [__VA_ARGS__] = value;)                \
      return std::tie(__VA_ARGS__);                           \
    }                                                         \
  }

#define VARVE_RECORD_ENUM(Type, ...)                          \
  template <>                                                 \
  struct Schema<Type> {                                       \
    static constexpr std::string_view kValues = #__VA_ARGS__; \
    static_assert(                                            \
        [] {                                                  \
          using enum Type;                                    \
          return count_from_zero({__VA_ARGS__});              \
        }(),                                                  \
        "a value is missing or out of order");                \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace event = supervisor::event;
namespace decision = supervisor::decision;

// A value added at the end of one of these has to be added here by hand.
VARVE_RECORD_ENUM(ErrorCode, invalid_input, not_found, unsupported, out_of_memory, disk_full, io,
                  in_use, timed_out, closed, cancelled, overloaded, device_failed, internal);
VARVE_RECORD_ENUM(LogLevel, info, warning, error);
VARVE_RECORD_ENUM(wire::Finish, none, stop_token, stop_string, length);
VARVE_RECORD_ENUM(wire::Stage, starting, loading, idle, prefill, decode, cache, stopping);
VARVE_RECORD_ENUM(supervisor::Outcome, completed, cancelled, rejected, failed);
VARVE_RECORD_ENUM(supervisor::FailureKind, exit, fatal, stall, crawl, protocol, launch, undead);
VARVE_RECORD_ENUM(supervisor::Phase, unloaded, backing_off, loading, ready, exiting, terminated,
                  killed, undead, finished);

VARVE_RECORD(Header, "", varve, unix_time_ms, options, model, device, memory);
VARVE_RECORD(MemoryReading, "", total_bytes, available_bytes);
VARVE_RECORD(Error, "", code, message);
VARVE_RECORD(ExitStatus, "", code, signal);
VARVE_RECORD(wire::Progress, "", units, stage, layer, position, waiting_for);
VARVE_RECORD(supervisor::Ending, "", outcome, error, retry_after_s);
VARVE_RECORD(supervisor::Failure, "", time_ns, kind, message);

VARVE_RECORD(supervisor::WatchdogLimits, "", silence_ns, crawl_ns, min_units_per_s);
VARVE_RECORD(supervisor::Watchdog, "", units, silent_ns, window_ns, window_units, crawled_ns);
VARVE_RECORD(supervisor::Policy, "", watchdog, engine_wait_ns, drain_ns, idle_unload_ns,
             max_requests);
VARVE_RECORD(supervisor::Request, "", id, prompt_hash, prompt_tokens, max_tokens, generated,
             furthest_read, deaths, running);
VARVE_RECORD(supervisor::Ban, "", prompt_hash, until_ns);
VARVE_RECORD(supervisor::State, "", policy, requests, bans, last_busy_ns, phase, phase_since_ns,
             wanted, starting_up, drain_deadline_ns, watchdog, last_tick_ns, cause, permanent_error,
             last_failure, failures_in_a_row, failing_since_ns, restarts);

VARVE_RECORD(event::Load, "load", at_start_up);
VARVE_RECORD(event::Unload, "unload");
VARVE_RECORD(event::Drain, "drain");
VARVE_RECORD(event::Tick, "tick", progress);
VARVE_RECORD(event::Arrived, "arrived", id, prompt_hash, prompt_tokens, max_tokens);
VARVE_RECORD(event::Left, "left", id);
VARVE_RECORD(event::Token, "token", id, position, finish);
VARVE_RECORD(event::LaunchFailed, "launch_failed", error);
VARVE_RECORD(event::LinkLost, "link_lost", error);
VARVE_RECORD(event::Exited, "exited", status, progress);
VARVE_RECORD(wire::Ready, "ready", device, on_gpu);
VARVE_RECORD(wire::Started, "started", id, reused_tokens);
VARVE_RECORD(wire::PromptProgress, "prompt_progress", id, tokens_read);
VARVE_RECORD(wire::Failed, "failed", id, error);
VARVE_RECORD(wire::Fatal, "fatal", error, permanent);

VARVE_RECORD(decision::Launch, "launch");
VARVE_RECORD(decision::AskToExit, "ask_to_exit");
VARVE_RECORD(decision::Terminate, "terminate");
VARVE_RECORD(decision::Kill, "kill");
VARVE_RECORD(decision::Submit, "submit", id, safe_mode);
VARVE_RECORD(decision::Cancel, "cancel", id);
VARVE_RECORD(decision::Deliver, "deliver", id);
VARVE_RECORD(decision::End, "end", id, ending);
VARVE_RECORD(decision::Log, "log", level, message);
VARVE_RECORD(decision::Incident, "incident", failure);
VARVE_RECORD(decision::Finish, "finish", error);

#undef VARVE_RECORD
#undef VARVE_RECORD_ENUM

// Removes the first name from "a, b, c", and returns it.
constexpr std::string_view take_name(std::string_view& names) {
  const std::string_view name = names.substr(0, names.find(','));
  names.remove_prefix(std::min(name.size() + 2, names.size()));
  return name;
}

// Calls visit(name, field) for each field.
template <class T>
void for_each_field(T& value, auto&& visit) {
  using Described = Schema<std::remove_const_t<T>>;
  [[maybe_unused]] std::string_view names = Described::kFields;
  std::apply([&](auto&... field) { (visit(take_name(names), field), ...); },
             Described::fields(value));
}

}  // namespace varve::recorder
