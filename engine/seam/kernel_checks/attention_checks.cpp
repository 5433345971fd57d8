// RopeAndStore fills a poisoned cache, and Attention reads it.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/seam/kernel_checks/support.h"

namespace varve::kernel_checks {
namespace {

constexpr int32_t kSlots = 2;
constexpr int32_t kBlockTokens = 4;

struct AttentionCase {
  ops::Pass pass = ops::Pass::decode;
  ops::KvLayer kv;
  int32_t heads = 0;
  int32_t budget = 0;  // of the selection; 0 for none
  bool gated = false;
  bool biased = false;
  ops::RopePairing pairing = ops::RopePairing::adjacent;
  float magnitude = 1;
  std::vector<float> frequencies, query_gain, key_gain;
  std::vector<int32_t> page_table;
  std::vector<ops::Row> earlier;  // already in the cache
  std::vector<ops::Row> rows;
  uint64_t seed = 0;

  std::string shape() const {
    return fmt::format("{} rows to position {}, {}/{} heads of {}, pages of {}, budget {}{}",
                       rows.size(), rows.back().position, heads, kv.kv_heads, kv.head_size,
                       kv.page_tokens, budget, gated ? ", gated" : "");
  }

  // A row's values depend on its place alone.
  std::vector<float> values_of(const std::vector<ops::Row>& some, std::string_view purpose,
                               int32_t width, float limit) const {
    std::vector<float> all;
    for (const ops::Row& row : some) {
      Random random = Random(seed).derive(purpose, row.position * kSlots + row.slot);
      const std::vector<float> own = random_floats(random, width, limit);
      all.insert(all.end(), own.begin(), own.end());
    }
    return all;
  }

  std::vector<int32_t> blocks_of(const std::vector<ops::Row>& some) const {
    std::vector<int32_t> blocks;
    for (const ops::Row& row : some) {
      const int32_t stride = budget > 0 ? (row.position + 1) / kBlockTokens / budget : 0;
      for (int32_t i = 0; i < budget; ++i) {
        blocks.push_back(stride > 0 ? i * stride + (row.position + i) % stride : i);
      }
    }
    return blocks;
  }

  ops::RopeAndStore store(Workbench& bench, const ops::KvLayer& cache,
                          const std::vector<ops::Row>& some) const {
    const int32_t width = heads * kv.head_size;
    const int32_t kv_width = kv.kv_heads * kv.head_size;
    const auto bias = [&](std::string_view purpose, int32_t count) {
      return bench.upload(values_of({{}}, purpose, biased ? count : 0, 0.5F));
    };
    const ops::RopeAndStore op{
        .rows = bench.upload(some),
        .queries = gated ? bench.poisoned<float>(some.size() * width)
                         : bench.upload(values_of(some, "queries", width, 3)),
        .keys = bench.upload(values_of(some, "keys", kv_width, 2)),
        .values = bench.upload(values_of(some, "values", kv_width, 1)),
        .query_gain = bench.upload(query_gain),
        .key_gain = bench.upload(key_gain),
        .epsilon = 1e-6F,
        .heads = heads,
        .rope = {pairing, bench.upload(frequencies), magnitude},
        .kv = cache,
        .gated_queries = bench.upload(values_of(some, "queries", gated ? 2 * width : 0, 3)),
        .query_bias = bias("query bias", width),
        .key_bias = bias("key bias", kv_width),
        .value_bias = bias("value bias", kv_width)};
    bench.run(op);
    return op;
  }

  ops::FetchKv fetch(Workbench& bench, const ops::KvLayer& cache, const std::vector<ops::Row>& some,
                     ops::FetchKv op) const {
    const uint64_t pages = pass == ops::Pass::prefill
                               ? kv.pages_per_slot
                               : some.size() * (budget * kBlockTokens / kv.page_tokens + 1);
    op.pass = pass;
    op.rows = bench.upload(some);
    op.kv = cache;
    op.selection = {bench.upload(blocks_of(some)), budget, kBlockTokens};
    op.fetched_rows = bench.poisoned<ops::Row>(some.size());
    op.fetched = bench.poisoned<std::byte>(pages * ops::kv_layer_bytes(kv));
    op.fetched_table = bench.poisoned<int32_t>(pages);
    bench.run(op);
    return op;
  }

  Out<std::byte> latest_only(Workbench& bench, ops::KvLayer cache) const {
    cache.pool = bench.poisoned<std::byte>(cache.pool.count);
    std::vector<ops::Row> latest = rows;
    std::ranges::copy_if(earlier, std::back_inserter(latest), [&](const ops::Row& row) {
      const auto first = std::ranges::find(rows, row.slot, &ops::Row::slot);
      return row.position + std::ssize(rows) + kBlockTokens >= first->position;
    });
    store(bench, cache, latest);
    return cache.pool;
  }

  // The attention of `attending`, some of the rows; through a window, if it has pages.
  std::vector<float> run(Workbench& bench, const std::vector<ops::Row>& attending,
                         int32_t window_pages = 0) const {
    ops::KvLayer cache = kv;
    cache.pool = bench.poisoned<std::byte>(page_table.size() * kv.page_bytes);
    cache.page_table = bench.upload(page_table);
    if (!earlier.empty()) store(bench, cache, earlier);
    store(bench, cache, rows);
    const ops::RopeAndStore stored = store(bench, cache, attending);
    const uint64_t decode_rows = pass == ops::Pass::decode ? attending.size() : 0;
    In<ops::Row> read_rows = stored.rows;
    if (window_pages > 0) {
      ops::FetchKv fetched;
      if (pass == ops::Pass::decode) {
        const uint64_t lines = window_pages * kv.page_tokens / kBlockTokens;
        fetched.window = bench.poisoned<std::byte>(window_pages * ops::kv_layer_bytes(kv));
        fetched.tags = bench.upload(std::vector<uint32_t>(lines));
        fetched.scratch = bench.poisoned<uint32_t>(lines);
        fetch(bench, cache, attending, fetched);
        // A window that holds all pages must now do without the pool, but for the latest blocks.
        if (window_pages >= std::ssize(page_table)) cache.pool = latest_only(bench, cache);
      }
      fetched = fetch(bench, cache, attending, fetched);
      read_rows = fetched.fetched_rows;
      cache = fetched.fetched_kv();
    }
    const ops::Attention op{
        .pass = pass,
        .rows = read_rows,
        .queries = stored.queries,
        .output = bench.poisoned<float>(stored.queries.count),
        .heads = heads,
        .scale = 1 / std::sqrt(static_cast<float>(kv.head_size)),
        .kv = cache,
        .scratch = bench.poisoned<std::byte>(
            ops::attention_scratch_bytes(decode_rows, heads, kv.head_size)),
        .gated_queries = stored.gated_queries,
        .selection = {bench.upload(blocks_of(attending)), budget, kBlockTokens}};
    bench.run(op);
    return bench.download(op.output);
  }
};

void pick_rows(const Trial& trial, int32_t least_rows, AttentionCase& c) {
  const bool decode = c.pass == ops::Pass::decode;
  for (int32_t slot = decode ? 0 : kSlots - 1; slot < kSlots; ++slot) {
    const int32_t first = trial.pick(0, !pick_flag(trial) ? 70 : decode ? 2500 : 300);
    const int32_t end = first + least_rows + trial.pick(0, decode ? 3 : 149);
    for (int32_t position = 0; position < end; ++position) {
      (position < first ? c.earlier : c.rows)
          .push_back({.position = position,
                      .slot = slot,
                      .lag = {position / 2, position / 3, position / 5}});
    }
    c.kv.pages_per_slot = std::max(c.kv.pages_per_slot, end / c.kv.page_tokens + 1);
  }
}

AttentionCase pick_attention(const Trial& trial, ops::KvType type, ops::Pass pass,
                             int32_t least_rows = 1) {
  Random random = pick_random(trial);
  AttentionCase c{.pass = pass, .seed = random.next()};
  c.kv = {.type = type,
          .page_tokens = 16 << trial.pick(0, 3),
          .kv_heads = trial.pick(1, 2),
          .head_size = 32 << trial.pick(0, 3)};
  c.kv.layer_offset_bytes =
      2 * c.kv.kv_heads * c.kv.page_tokens * ops::kv_head_bytes(type, c.kv.head_size);
  c.kv.page_bytes = 2 * c.kv.layer_offset_bytes;
  c.heads = c.kv.kv_heads * trial.pick(1, trial.pick(0, 3) == 3 ? 13 : 4);
  c.budget = trial.pick(0, 2) == 2 ? trial.pick(1, 40) : 0;
  c.gated = pick_flag(trial);
  c.biased = pick_flag(trial);
  c.magnitude = pick_flag(trial) ? 1.125F : 1;
  c.pairing = pick_flag(trial) ? ops::RopePairing::halves : ops::RopePairing::adjacent;
  c.frequencies = random_floats(random, c.kv.head_size / (pick_flag(trial) ? 8 : 2));
  if (pick_flag(trial)) {
    c.query_gain = random_floats(random, c.kv.head_size, 3);
    c.key_gain = random_floats(random, c.kv.head_size, 2);
  }
  pick_rows(trial, least_rows, c);
  c.page_table.resize(kSlots * c.kv.pages_per_slot);
  std::iota(c.page_table.begin(), c.page_table.end(), 0);
  for (size_t i = 1; i < c.page_table.size(); ++i) {
    std::swap(c.page_table[i], c.page_table[random.below(i + 1)]);
  }
  return c;
}

// A key that differs in its last F32 bit may be stored one step of the cache's type away. Prefill
// also rounds queries and weights to F16.
double tolerance_of(ops::KvType type, ops::Pass pass) {
  if (type == ops::KvType::f32) return 2e-5;
  if (type == ops::KvType::int8) return 1e-2;
  return pass == ops::Pass::decode ? 1e-3 : 3e-3;
}

Status check_attention(const Trial& trial, ops::KvType type, ops::Pass pass) {
  const AttentionCase c = pick_attention(trial, type, pass);
  const Work batch = [&](Workbench& bench) { return c.run(bench, c.rows); };
  VARVE_TRY(compare(trial, batch, c.heads * c.kv.head_size, tolerance_of(type, pass), c.shape()));
  if (pass == ops::Pass::prefill) return {};
  const int32_t row = trial.pick(0, static_cast<int32_t>(c.rows.size()) - 1);
  const Work alone = [&](Workbench& bench) { return c.run(bench, {c.rows[row]}); };
  return expect_same_alone(trial, batch, alone, row, c.shape());
}

Status check_streaming(const Trial& trial, ops::Pass pass, int32_t least_rows = 1) {
  AttentionCase c =
      pick_attention(trial, static_cast<ops::KvType>(trial.pick(0, 2)), pass, least_rows);
  c.budget = trial.pick(1, 40);
  const auto pages = static_cast<int32_t>(c.page_table.size());
  const int32_t window_pages = pick_flag(trial) ? trial.pick(1, pages) : pages;
  const Work direct = [&](Workbench& bench) { return c.run(bench, c.rows); };
  const Work streamed = [&](Workbench& bench) { return c.run(bench, c.rows, window_pages); };
  VARVE_ASSIGN(const auto expected, run_on(trial.subject, trial, direct));
  VARVE_ASSIGN(const auto actual, run_on(trial.subject, trial, streamed));
  const Status same = expect_close(actual, expected, c.heads * c.kv.head_size, 0);
  return same.ok() ? same : same.error().within(c.shape());
}

// The window has every block of the pool, and must give up just those in which rows lie.
Status check_forgetting(const Trial& trial) {
  AttentionCase c = pick_attention(trial, ops::KvType::f16, ops::Pass::decode);
  const int32_t per_page = c.kv.page_tokens / kBlockTokens;
  std::vector<uint32_t> tags(c.page_table.size() * per_page);
  for (size_t line = 0; line < tags.size(); ++line) tags[line] = line / per_page + 1;
  std::vector<float> expected(tags.begin(), tags.end());
  for (const ops::Row& row : c.rows) {
    const int32_t page =
        c.page_table[row.slot * c.kv.pages_per_slot + row.position / c.kv.page_tokens];
    expected[page * per_page + row.position % c.kv.page_tokens / kBlockTokens] = 0;
  }
  const Work work = [&](Workbench& bench) {
    c.kv.page_table = bench.upload(c.page_table);
    const ops::FetchKv op{.rows = bench.upload(c.rows),
                          .kv = c.kv,
                          .selection = {.block_tokens = kBlockTokens},
                          .tags = bench.upload(tags)};
    bench.run(op);
    const std::vector<uint32_t> left = bench.download(op.tags);
    return std::vector<float>(left.begin(), left.end());
  };
  VARVE_ASSIGN(const auto actual, run_on(trial.subject, trial, work));
  return expect_close(actual, expected, per_page, 0);
}

}  // namespace

void add_attention_checks(std::vector<Check>& checks) {
  constexpr std::pair<ops::KvType, std::string_view> kTypes[] = {
      {ops::KvType::f32, "F32"}, {ops::KvType::f16, "F16"}, {ops::KvType::int8, "int8"}};
  for (const auto& kind : kTypes) {
    for (const ops::Pass pass : {ops::Pass::decode, ops::Pass::prefill}) {
      checks.push_back(
          {fmt::format("attention_{}_{}", pass == ops::Pass::decode ? "decode" : "prefill",
                       kind.second),
           [=](const Trial& trial) { return check_attention(trial, kind.first, pass); }});
    }
  }
  checks.push_back({"fetch_kv_decode",
                    [](const Trial& trial) { return check_streaming(trial, ops::Pass::decode); }});
  checks.push_back({"fetch_kv_forgets", check_forgetting});
  checks.push_back({"fetch_kv_prefill",
                    [](const Trial& trial) { return check_streaming(trial, ops::Pass::prefill); }});
  checks.push_back({"fetch_kv_whole_pages", [](const Trial& trial) {
                      return check_streaming(trial, ops::Pass::prefill,
                                             ops::FetchKv::kMostSkippingRows + 1);
                    }});
}

}  // namespace varve::kernel_checks
