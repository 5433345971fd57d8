#pragma once

#include "engine/protocol/schema.h"
#include "engine/schedule/scheduler.h"

// All that the scheduler is told, decides and keeps.
namespace varve {

// Half of the hash tells marks apart, and orders them as the whole does.
template <>
struct wire::Schema<cache::Mark> {
  static constexpr std::string_view kName = kRow;
  static constexpr std::string_view kFields = "position, hash";
  static auto fields(auto& mark) {
    auto& [position, hash_low, hash_high] = mark;
    return std::tie(position, hash_low);
  }
};
VARVE_RECORD(cache::BlockKey, kRow, mark, part);
VARVE_RECORD(cache::StoredBlock, kRow, key, block);

VARVE_RECORD_ENUM(schedule::Ending, none, finished, non_finite);
VARVE_RECORD(schedule::Prefix, "", page_ends, checkpoints, known);
VARVE_RECORD(schedule::DraftOffer, "", tokens, matched, mtp_tokens);
VARVE_RECORD(schedule::DraftChoice, "", tokens, from_mtp);
VARVE_RECORD(schedule::Outcome, "", id, computed, new_tokens, drafts_tried, ending, new_page_ends,
             offer);

VARVE_RECORD(schedule::Recovered, "recovered", in_ram, on_disk);
VARVE_RECORD(schedule::Arrived, "arrived", id, tokens, safe_mode, prefix, has_pictures);
VARVE_RECORD(schedule::Cancelled, "cancelled", id);
VARVE_RECORD(schedule::StepDone, "step_done", elapsed_ns, outcomes, encoded_picture, drafting_ns,
             draft_steps);
VARVE_RECORD(schedule::DiskDone, "disk_done", key, ok);
VARVE_RECORD(schedule::DeviceIdle, "device_idle", now_ns);
VARVE_RECORD(schedule::Stopping, "stopping");
VARVE_RECORD(schedule::Offered, "offered", keys);
VARVE_RECORD(schedule::Lost, "lost", keys);

VARVE_RECORD(schedule::DecodeStep::Member, "", id, slot, drafts, from_mtp);
VARVE_RECORD(schedule::BlockCopy, kRow, stored, page);

VARVE_RECORD(schedule::Start, "start", id, slot, reused_tokens, alone);
VARVE_RECORD(schedule::MapPages, "map_pages", slot, first_index, pages);
VARVE_RECORD(schedule::PrefillStep, "prefill", id, slot, position, tokens, first_layer, layer_count,
             paused_tokens);
VARVE_RECORD(schedule::DecodeStep, "decode", members, use_graph);
VARVE_RECORD(schedule::Save, "save", slot, copies);
VARVE_RECORD(schedule::Restore, "restore", slot, copies);
VARVE_RECORD(schedule::Discard, "discard", block);
VARVE_RECORD(schedule::WriteToDisk, "write_to_disk", stored);
VARVE_RECORD(schedule::ReadFromDisk, "read_from_disk", stored);
VARVE_RECORD(schedule::RemoveFromDisk, "remove_from_disk", key);
VARVE_RECORD(schedule::Adopt, "adopt", stored);

VARVE_RECORD(schedule::Limits, "", slots, pages, page_tokens, chunk_tokens, layers, decode_rows,
             state_parts, ram_blocks, disk_blocks, least_cached_tokens, disk_patience_ns,
             most_parked, lone_pages, slice_ns, quick_tokens, interrupting_tokens);
VARVE_RECORD(schedule::Sequence, "", id, tokens, safe_mode, prefix, has_pictures, slot, to_read,
             computed, last_checkpoint, interim, decoding, last_turn, offer, choice);
VARVE_RECORD(schedule::Slot, "", pages, busy, last_use, valid_to, state_at);
VARVE_RECORD(schedule::Slots, "", limits_, slots_, free_pages_, uses_);
VARVE_RECORD(schedule::BlockTier::Entry, kRow, block, last_use, ready, busy);
VARVE_RECORD(schedule::BlockTier::Rank, kRow, last_use, key);
VARVE_RECORD(schedule::BlockTier, "", capacity_, entries_, eviction_order_, freed_,
             never_used_from_);
VARVE_RECORD_ENUM(schedule::CacheIndex::DiskAccess, write, read);
VARVE_RECORD(schedule::CacheIndex::Due, "", time_ns, placements);
VARVE_RECORD(schedule::CacheIndex::Parked, "", anchor, use);
VARVE_RECORD(schedule::CacheIndex, "", limits_, ram_, disk_, use_, rank_, placements_, parked_,
             expelled_to_, now_ns_, delaying_, pages_to_write_, states_to_write_, jobs_,
             forgotten_in_flight_);
VARVE_RECORD(schedule::Pacer, "", layer_time_ns_, layer_tokens_, decode_credit_ns_,
             long_credit_ns_);
VARVE_RECORD(schedule::DraftPolicy::Step, "", members, rows, seconds);
VARVE_RECORD(schedule::DraftPolicy::Estimates, "", lookup_accepted, mtp_tried, mtp_accepted,
             row_cost, mtp_cost);
VARVE_RECORD(schedule::DraftPolicy, "", known_, last_step_);
VARVE_RECORD(schedule::Scheduler::DiskWait, "", id, next_block_by_ns, all_by_ns);
VARVE_RECORD(schedule::Scheduler, "", limits_, now_ns_, waiting_, running_, slots_, index_,
             disk_wait_, chunk_, paused_chunk_, decoding_, pacer_, draft_policy_, turns_,
             quiet_from_ns_, decisions_);

}  // namespace varve
