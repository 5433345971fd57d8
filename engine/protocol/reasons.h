// The values of Error::reason. They appear in the log and in scenarios, so they never change.
#pragma once

#include <string_view>

namespace varve::reason {

inline constexpr std::string_view kPromptTooLong = "prompt_too_long";
inline constexpr std::string_view kTooManyRequests = "too_many_requests";
inline constexpr std::string_view kShuttingDown = "shutting_down";
inline constexpr std::string_view kFailedInSafeMode = "failed_in_safe_mode";
inline constexpr std::string_view kPromptBanned = "prompt_banned";
inline constexpr std::string_view kNoWorkingEngine = "no_working_engine";
inline constexpr std::string_view kEngineNeverReady = "engine_never_ready";
inline constexpr std::string_view kNonFiniteLogits = "non_finite_logits";
inline constexpr std::string_view kModelChanged = "model_changed";
inline constexpr std::string_view kModelTouched = "model_touched";
inline constexpr std::string_view kModelChangedMidAnswer = "model_changed_mid_answer";
inline constexpr std::string_view kModelDoesNotFit = "model_does_not_fit";
inline constexpr std::string_view kKvNotPinned = "kv_not_pinned";
inline constexpr std::string_view kWriteAllowanceSpent = "write_allowance_spent";
inline constexpr std::string_view kBlockDamaged = "block_damaged";
inline constexpr std::string_view kInterrupted = "interrupted";

}  // namespace varve::reason
