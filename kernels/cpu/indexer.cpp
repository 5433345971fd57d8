// The indexer of sparse attention. IndexBlocks prepares queries and block keys, and a worker owns
// whole rows. SelectBlocks alternates between scoring and selecting, for as many rows at a time as
// the scratch holds. A worker owns whole rows there too, except that with fewer rows than shares
// the scoring of each row is cut up by blocks.

#include "kernels/cpu/kv_cache.h"
#include "kernels/cpu/operations.h"
#include "kernels/cpu/rope.h"
#include "kernels/cpu/sequences.h"

namespace varve::cpu {
namespace {

constexpr int32_t kMaxIndexerHeads = 8;

CachedVectors keys_of(const ops::BlockKeys& blocks, int32_t slot) {
  return {blocks.kv, slot, KvPart::keys, 0, blocks.block_tokens};
}

void index_row(const ops::IndexBlocks& op, const History& history, int64_t r,
               const Routines& routines) {
  const ops::Row& row = op.rows.data[r];
  const int32_t size = op.blocks.kv.head_size;
  const HeadTurner turner(op.rope, row.place(), size, op.epsilon, routines);
  for (int64_t head = r * op.heads; head < (r + 1) * op.heads; ++head) {
    turner.apply(op.queries.data + head * size, op.query_gain, op.queries.data + head * size);
  }
  const int32_t tokens = op.blocks.block_tokens;
  if ((row.position + 1) % tokens != 0) return;
  float key[ops::kMaxHeadSize] = {};
  for (int64_t member = r + 1 - tokens; member <= r; ++member) {
    const float* values = history.at(member);
    for (int32_t i = 0; i < size; ++i) key[i] += values[i] / static_cast<float>(tokens);
  }
  HeadTurner(op.rope, row.block_place(tokens), size, op.epsilon, routines)
      .apply(key, op.key_gain, key);
  keys_of(op.blocks, row.slot).store(row.position / tokens, key, routines);
}

// One row of a SelectBlocks. Scores are not negative, so their bits sort as they do.
class BlockScores {
 public:
  BlockScores(const ops::SelectBlocks& op, int64_t row, const Routines& routines)
      : op_(op),
        row_(row),
        routines_(routines),
        count_((op.rows.data[row].position + 1) / op.blocks.block_tokens),
        bits_(op.scratch.as<uint32_t>().data + row % ops::kSelectionRows * most_blocks(op)) {}

  static int64_t most_blocks(const ops::SelectBlocks& op) {
    const ops::KvLayer& kv = op.blocks.kv;
    return int64_t{kv.pages_per_slot} * kv.page_tokens / op.blocks.block_tokens;
  }

  void score(Share share) const {
    if (count_ <= op_.budget) return;
    const CachedVectors keys = keys_of(op_.blocks, op_.rows.data[row_].slot);
    const float* queries = op_.queries.data + row_ * op_.heads * op_.blocks.kv.head_size;
    const Range part = part_of(count_, share, kTileTokens);
    for (int64_t first = part.begin; first < part.end; first += kTileTokens) {
      const size_t count = std::min<int64_t>(kTileTokens, part.end - first);
      int32_t indices[kTileTokens];
      for (size_t i = 0; i < count; ++i) indices[i] = static_cast<int32_t>(first + i);
      CacheTile tile;
      keys.gather({indices, count}, tile);
      float products[kMaxIndexerHeads][kTileTokens];
      routines_.score(tile, queries, op_.heads, products[0]);
      for (size_t i = 0; i < count; ++i) {
        float sum = 0;
        for (int32_t h = 0; h < op_.heads; ++h) sum += products[h][i] > 0 ? products[h][i] : 0;
        bits_[first + i] = math::to_bits(sum);
      }
    }
  }

  void select() const {
    int32_t* selected = op_.selected.data + row_ * op_.budget;
    if (count_ <= op_.budget) {
      for (int32_t block = 0; block < count_; ++block) selected[block] = block;
      return;
    }
    // The least score that is selected, found a bit at a time.
    uint32_t least = 0;
    for (uint32_t bit = 1U << 30; bit != 0; bit >>= 1) {
      if (routines_.tally(bits_, count_, least | bit).count >= op_.budget) least |= bit;
    }
    int32_t ties = op_.budget - routines_.tally(bits_, count_, least + 1).count;
    for (int32_t block = 0; block < count_; ++block) {
      if (bits_[block] > least || (bits_[block] == least && ties-- > 0)) *selected++ = block;
    }
  }

 private:
  const ops::SelectBlocks& op_;
  int64_t row_;
  const Routines& routines_;
  int32_t count_;
  uint32_t* bits_;
};

// Each pair of phases takes these rows: it scores, and then selects.
Range rows_in(const ops::SelectBlocks& op, int32_t phase) {
  const int64_t first = int64_t{phase / 2} * ops::kSelectionRows;
  return {first, std::min<int64_t>(first + ops::kSelectionRows, op.rows.count)};
}

}  // namespace

// The second phase writes the history, which the first has read.
int32_t phases(const ops::IndexBlocks& /*op*/) { return 2; }

int32_t shares(const ops::IndexBlocks& op, int32_t phase) {
  return phase == 0 ? shares_for(op.queries.size_bytes(), op.rows.count) : 1;
}

void run(const ops::IndexBlocks& op, const Task& task) {
  for_each_sequence(op.rows, op.state, [&](const Sequence& sequence) {
    const int32_t size = op.blocks.kv.head_size;
    const History history{sequence, op.keys.data, size, op.history_offset,
                          op.blocks.block_tokens - 1};
    if (task.phase == 1) return history.advance(part_of(size, task.share));
    if (op.state.replay) return;
    const Range part = sequence.within(part_of(op.rows.count, task.share));
    for (int64_t r = part.begin; r < part.end; ++r) index_row(op, history, r, task.routines);
  });
}

int32_t phases(const ops::SelectBlocks& op) {
  return 2 * static_cast<int32_t>((op.rows.count + ops::kSelectionRows - 1) / ops::kSelectionRows);
}

int32_t shares(const ops::SelectBlocks& op, int32_t phase) {
  const uint64_t rows = rows_in(op, phase).size();
  const uint64_t scores = rows * BlockScores::most_blocks(op);
  return phase % 2 == 0 ? shares_for(scores * op.blocks.kv.head_size, std::max<uint64_t>(rows, 32))
                        : shares_for(scores * 32, rows);
}

void run(const ops::SelectBlocks& op, const Task& task) {
  const Range rows = rows_in(op, task.phase);
  const bool scoring = task.phase % 2 == 0;
  // With few rows, the shares cut up each one's blocks.
  const bool by_blocks = scoring && rows.size() < task.share.count;
  const Range part = part_of(rows.size(), by_blocks ? Share{} : task.share);
  for (int64_t r = part.begin; r < part.end; ++r) {
    const BlockScores scores(op, rows.begin + r, task.routines);
    scoring ? scores.score(by_blocks ? task.share : Share{}) : scores.select();
  }
}

}  // namespace varve::cpu
