#include "engine/sessions.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "engine/protocol/session_head.h"

namespace varve {
namespace {

// Those of a session's blocks that take it furthest within `room`. If the cache were offered more,
// the later ones would push out the beginning, without which none is of use.
std::set<cache::BlockKey> blocks_that_fit(std::span<const cache::BlockKey> keys,
                                          const schedule::Prefix& prefix, size_t room) {
  const bool is_recurrent = std::ranges::any_of(keys, &cache::BlockKey::part);
  if (keys.size() <= room || !is_recurrent) {
    const auto first = keys.first(std::min(keys.size(), room));
    return {first.begin(), first.end()};
  }
  std::set<cache::BlockKey> fitting;
  for (const cache::Mark& checkpoint : std::views::reverse(prefix.checkpoints)) {
    std::set<cache::BlockKey> more = fitting;
    for (const cache::Mark& page_end : prefix.page_ends) {
      if (page_end.position <= checkpoint.position) more.insert({page_end});
    }
    for (const cache::BlockKey& key : keys) {
      if (key.mark == checkpoint) more.insert(key);
    }
    if (more.size() <= room) fitting = std::move(more);
  }
  return fitting;
}

}  // namespace

Sessions::Sessions(const Watch& watch, ConversationCache& cache, int32_t vocabulary)
    : watch_(watch),
      cache_(cache),
      vocabulary_(vocabulary),
      out_(watch.runtime, 1),
      back_(watch.runtime, 1) {}

Sessions::~Sessions() {
  out_.close();
  back_.close();
}

Status Sessions::prepare() {
  if (current_) return Error{ErrorCode::overloaded, "another session is being saved or restored"};
  if (task_) return {};
  VARVE_ASSIGN(task_, watch_.runtime.spawn("session files", [this] { run_errands(); }));
  return {};
}

Sessions::Report Sessions::begin(const wire::Submit& request, const schedule::Arrived& arrived,
                                 std::vector<cache::BlockKey> keys) {
  const bool saving = request.session.use == wire::SessionFile::Use::save;
  if (cache_.ram_blocks() == 0) keys.clear();
  std::set<cache::BlockKey> wanted;
  if (!saving) wanted = blocks_that_fit(keys, arrived.prefix, cache_.ram_blocks());
  auto file = std::make_unique<cache::SessionFile>(
      request.session.path,
      wire::SessionHead{vocabulary_, request.tokens, request.boundaries}.to_bytes(),
      std::move(keys), cache_.store().block_bytes(), cache_.identity());
  current_ = Current{
      .arrived = arrived, .errand = Errand{std::move(file), saving}, .wanted = std::move(wanted)};
  return saving ? Report{.event = arrived} : Report();
}

void Sessions::cancel(wire::RequestId id) {
  if (!current_ || current_->arrived.id != id) return;
  current_->cancelled = true;
  if (current_->errand) current_.reset();
}

void Sessions::hold_back_token(std::vector<wire::FromEngine>& messages) {
  for (auto message = messages.begin(); current_ && message != messages.end(); ++message) {
    if (const auto* failed = std::get_if<wire::Failed>(&*message)) cancel(failed->id);
    auto* token = std::get_if<wire::Token>(&*message);
    if (token == nullptr || token->id != current_->arrived.id) continue;
    current_->token = std::move(*token);
    messages.erase(message);
    return;
  }
}

Sessions::Report Sessions::collect_batch() {
  if (!current_ || current_->errand) return {};
  Result<Errand> returned = back_.pop(watch_.runtime.within(0s, "a session file"));
  if (!returned.ok()) return {};
  const Errand& errand = current_->errand.emplace(*std::move(returned));
  watch_.progress.advance(1);
  if (errand.is_last || !errand.status.ok()) return finish();
  return errand.saving ? Report() : Report{.event = offer_batch()};
}

Status Sessions::send_next_batch() {
  if (!current_ || !current_->errand) return {};
  std::optional<Errand>& errand = current_->errand;
  if (errand->saving && !current_->token) return {};
  if (!learn_digest(*errand)) return {};
  errand->is_last = !errand->file->next_batch();
  if (errand->saving) fill_batch();
  watch_.progress.enter(wire::Stage::cache);
  watch_.progress.waiting_for("a session file");
  return out_.push(*std::exchange(errand, {}), watch_.runtime.within(0s, "a session file"));
}

void Sessions::run_errands() {
  FileSystem& files = watch_.runtime.files();
  while (true) {
    Result<Errand> errand = out_.pop(Wait::idle("a session file to move"));
    if (!errand.ok()) return;
    cache::SessionFile& file = *errand->file;
    errand->status = errand->saving ? file.write_batch(files, errand->weights)
                                    : file.read_batch(files, errand->weights);
    if (!back_.push(*std::move(errand), watch_.runtime.within(0s, "the engine")).ok()) return;
    cache_.wake();
  }
}

// Hashing is progress only while a request waits for it.
bool Sessions::learn_digest(Errand& errand) {
  constexpr std::string_view kWhat = "the weights to be hashed";
  const cache::WeightFiles& weights = cache_.weights();
  if (const std::optional<cache::Hash> digest = weights.digest(watch_.runtime.within(0s, kWhat))) {
    errand.weights = *digest;
    return true;
  }
  const uint64_t pieces = weights.pieces_hashed();
  watch_.progress.enter(wire::Stage::cache);
  watch_.progress.waiting_for(kWhat);
  watch_.progress.advance(pieces - std::exchange(pieces_hashed_, pieces));
  return false;
}

// Other requests go on meanwhile, and may push a block out of the store. It is then left out.
void Sessions::fill_batch() {
  const cache::BlockStore& store = cache_.store();
  if (current_->in_store.empty()) {
    for (const auto& [key, block] : store.published()) current_->in_store[key] = block;
  }
  cache::SessionFile& file = *current_->errand->file;
  for (size_t index = 0; index < file.batch().size(); ++index) {
    const auto found = current_->in_store.find(file.batch()[index]);
    if (found == current_->in_store.end() || !store.holds({found->first, found->second})) continue;
    std::ranges::copy(store.bytes_of(found->second), file.block(index).begin());
    file.set_present(index);
    ++current_->blocks_moved;
  }
}

schedule::Offered Sessions::offer_batch() {
  const cache::SessionFile& file = *current_->errand->file;
  schedule::Offered offered;
  for (size_t index = 0; index < file.batch().size(); ++index) {
    const cache::BlockKey& key = file.batch()[index];
    if (file.is_present(index) && current_->wanted.contains(key)) offered.keys.push_back(key);
  }
  current_->blocks_moved += offered.keys.size();
  return offered;
}

void Sessions::carry_out(const schedule::Adopt& adopt) {
  cache::SessionFile& file = *current_->errand->file;
  const auto index = std::ranges::find(file.batch(), adopt.stored.key) - file.batch().begin();
  cache::BlockStore& store = cache_.store();
  store.retract(adopt.stored.block);
  std::ranges::copy(file.block(index), store.bytes_of(adopt.stored.block).begin());
  store.publish(adopt.stored);
}

Sessions::Report Sessions::finish() {
  const Current ended = *std::exchange(current_, {});
  const Errand& errand = *ended.errand;
  const wire::RequestId id = ended.arrived.id;
  watch_.progress.waiting_for("");
  if (!errand.status.ok()) return {.message = wire::Failed{id, errand.status.error()}};
  watch_.runtime.log(
      LogLevel::info, "session_moved",
      fmt::format("request {}: {} of {} blocks were {} its session file", id, ended.blocks_moved,
                  errand.file->block_count(), errand.saving ? "saved to" : "restored from"),
      {{"request", id},
       {"direction", errand.saving ? "saved" : "restored"},
       {"blocks", ended.blocks_moved},
       {"of_blocks", errand.file->block_count()}});
  if (ended.cancelled) return {};
  return errand.saving ? Report{.message = *ended.token} : Report{.event = ended.arrived};
}

}  // namespace varve
