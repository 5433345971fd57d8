#pragma once

#include "engine/protocol/schema.h"
#include "server/recorder/recording.h"

// All that the server records of its own.
namespace varve {

VARVE_RECORD_ENUM(ErrorCode, invalid_input, not_found, unsupported, out_of_memory, disk_full, io,
                  in_use, timed_out, closed, cancelled, overloaded, device_failed, internal);
VARVE_RECORD_ENUM(LogLevel, info, warning, error);
VARVE_RECORD_ENUM(wire::Finish, none, stop_token, stop_string, length);
VARVE_RECORD_ENUM(wire::Stage, starting, loading, idle, prefill, decode, cache, stopping);
VARVE_RECORD_ENUM(supervisor::Outcome, completed, cancelled, rejected, failed);
VARVE_RECORD_ENUM(supervisor::FailureKind, exit, fatal, stall, crawl, protocol, launch, undead);
VARVE_RECORD_ENUM(supervisor::Phase, unloaded, backing_off, loading, ready, exiting, terminated,
                  killed, undead, finished);

VARVE_RECORD(recorder::Header, "", varve, unix_time_ms, options, model, device, memory, system);
VARVE_RECORD(recorder::Reading, "", time_ns, ram, gauges, streams);
VARVE_RECORD(recorder::Evidence, "", kind, message, reading, engine);
VARVE_RECORD(ChildEvidence, "", tasks, stacks, oom_kills);
VARVE_RECORD(wire::Gauges, "", vram_total_bytes, vram_free_bytes, vram_used_bytes, experts,
             cached_experts, expert_choices, expert_hits, expert_fetches);
VARVE_RECORD(wire::StreamState, "", name, submitted, completed, waiting_for, last_completed,
             last_submitted);
VARVE_RECORD(MemoryReading, "", total_bytes, available_bytes);
VARVE_RECORD(Error, "", code, message);
VARVE_RECORD(ExitStatus, "", code, signal);
VARVE_RECORD(wire::Progress, "", units, stage, layer, position, waiting_for);
VARVE_RECORD(supervisor::Ending, "", outcome, error, retry_after_s);
VARVE_RECORD(supervisor::Failure, "", time_ns, kind, message);

VARVE_RECORD(supervisor::WatchdogLimits, "", silence_ns, crawl_ns, min_units_per_s);
VARVE_RECORD(supervisor::Watchdog, "", units, silent_ns, window_ns, window_units, crawled_ns);
VARVE_RECORD(supervisor::Policy, "", watchdog, engine_wait_ns, drain_ns, idle_unload_ns,
             max_requests, first_engine_wait_ns);
VARVE_RECORD(supervisor::Request, "", id, prompt_hash, prompt_tokens, max_tokens, generated,
             furthest_read, deaths, running, failed_once);
VARVE_RECORD(supervisor::Ban, "", prompt_hash, until_ns);
VARVE_RECORD(supervisor::State, "", policy, requests, bans, last_busy_ns, phase, phase_since_ns,
             wanted, starting_up, drain_deadline_ns, watchdog, last_tick_ns, cause, permanent_error,
             last_failure, failures_in_a_row, failing_since_ns, restarts);

VARVE_RECORD(supervisor::event::Load, "load", at_start_up);
VARVE_RECORD(supervisor::event::Unload, "unload");
VARVE_RECORD(supervisor::event::Drain, "drain");
VARVE_RECORD(supervisor::event::Tick, "tick", progress);
VARVE_RECORD(supervisor::event::Arrived, "arrived", id, prompt_hash, prompt_tokens, max_tokens);
VARVE_RECORD(supervisor::event::Left, "left", id, error, has_answer);
VARVE_RECORD(supervisor::event::Token, "token", id, position, finish);
VARVE_RECORD(supervisor::event::LaunchFailed, "launch_failed", error);
VARVE_RECORD(supervisor::event::LinkLost, "link_lost", error);
VARVE_RECORD(supervisor::event::Exited, "exited", status, progress);
VARVE_RECORD(wire::Ready, "ready", device, on_gpu);
VARVE_RECORD(wire::Started, "started", id, reused_tokens);
VARVE_RECORD(wire::PromptProgress, "prompt_progress", id, tokens_read);
VARVE_RECORD(wire::Failed, "failed", id, error, safe_mode_may_help);
VARVE_RECORD(wire::Fatal, "fatal", error, permanent);

VARVE_RECORD(supervisor::decision::Launch, "launch");
VARVE_RECORD(supervisor::decision::AskToExit, "ask_to_exit");
VARVE_RECORD(supervisor::decision::Terminate, "terminate");
VARVE_RECORD(supervisor::decision::Kill, "kill");
VARVE_RECORD(supervisor::decision::Submit, "submit", id, safe_mode);
VARVE_RECORD(supervisor::decision::Cancel, "cancel", id);
VARVE_RECORD(supervisor::decision::Deliver, "deliver", id);
VARVE_RECORD(supervisor::decision::End, "end", id, ending);
VARVE_RECORD(supervisor::decision::Log, "log", level, message);
VARVE_RECORD(supervisor::decision::Incident, "incident", failure);
VARVE_RECORD(supervisor::decision::Finish, "finish", error);

}  // namespace varve
