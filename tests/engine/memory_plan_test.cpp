#include "engine/execute/memory_plan.h"

#include "engine/formats/gguf/context.h"
#include "engine/formats/synth/synth.h"
#include "engine/seam/ledger.h"
#include "tests/support/on_disk.h"

namespace varve {
namespace {

// A header without weights.
void with_model(const std::function<void(gguf::ModelFile&)>& body) {
  on_disk([&](FileSystem& files) {
    synth::Recipe recipe = synth::tiny(synth::Architecture::qwen3, 1024);
    recipe.weights = false;
    gguf::ModelFile file =
        must(gguf::open_model(files, must(synth::write_model(files, "/m", recipe))));
    body(file);
  });
}

gguf::ModelFile hollow_flash_next(FileSystem& files) {
  synth::Recipe recipe = synth::full(synth::Architecture::qwen4exp);
  recipe.weights = false;
  return must(gguf::open_model(files, must(synth::write_model(files, "/m", recipe))));
}

Result<MemoryPlan> plan(const gguf::ModelFile& file, uint64_t budget_bytes) {
  return plan_memory({.max_context = 8192}, {"a GPU"}, file, budget_bytes, {kGiB, kGiB});
}

TEST(MemoryPlan, GivesWayInOrderAndThenRefusesWithFigures) {
  with_model([](gguf::ModelFile& file) {
    const auto ranks = [](const MemoryPlan& made) {
      const Capacity& capacity = made.layout.capacity;
      return std::tuple(capacity.slots, capacity.prefill_rows, made.graphs, made.pages);
    };
    MemoryPlan last = must(plan(file, 100 * kGiB));
    EXPECT_EQ(ranks(last), std::tuple(4, 2048, 16, 4 * 128));
    while (true) {
      const uint64_t budget = last.device_bytes() - 1;
      const Result<MemoryPlan> next = plan(file, budget);
      if (!next.ok()) {
        EXPECT_TRUE(fails_with(next, ErrorCode::out_of_memory, "--max-context 8128 would fit"));
        break;
      }
      ASSERT_LE(next->device_bytes(), budget);
      ASSERT_LT(ranks(*next), ranks(last));
      last = *next;
    }
    EXPECT_EQ(ranks(last), std::tuple(1, 32, 0, 128));
  });
}

TEST(MemoryPlan, AFileThatContradictsItsArchitectureIsRefusedByName) {
  using Damage = void (*)(gguf::ModelFile&);
  const std::vector<std::pair<Damage, const char*>> cases = {
      {[](auto& file) { file.tensors.erase("blk.1.ffn_up.weight"); },
       "blk.1.ffn_up.weight is missing"},
      {[](auto& file) { file.tensors["blk.0.attn_q.bias"] = {}; },
       "no use for tensor blk.0.attn_q.bias"},
      {[](auto& file) { ++file.tensors["blk.0.attn_k.weight"].shape[1]; },
       "blk.0.attn_k.weight is 1024 x"},
      {[](auto& file) { file.metadata.set("qwen3.block_count", -1); }, "qwen3.block_count is -1"},
      {[](auto& file) { file.metadata.set("qwen3.attention.key_length", 80); },
       "key_length is 80, not a power of two"},
      {[](auto& file) { file.metadata.set("general.architecture", std::string("mamba")); },
       "is 'mamba'"}};
  for (const auto& [damage, cause] : cases) {
    with_model([damage = damage, cause = cause](gguf::ModelFile& file) {
      damage(file);
      EXPECT_THAT(plan(file, 100 * kGiB).error().message, testing::HasSubstr(cause));
    });
  }
}

TEST(MemoryPlan, StreamsALongContextsKvIfVramIsShortAndLeavesTheExpertsTheirRam) {
  on_disk([](FileSystem& files) {
    const gguf::ModelFile file = hollow_flash_next(files);
    const MemoryReading ram{64 * kGiB, 60 * kGiB};
    const auto made = [&](const EngineOptions& options, uint64_t vram) {
      return must(plan_memory(options, {"a GPU"}, file, vram, ram));
    };
    EngineOptions options{
        .max_context = 262144, .kv = ops::KvType::int8, .conversation_cache_mib = 8192};
    EXPECT_EQ(must(gguf::automatic_context(file, options, ram)), 262144);
    EXPECT_EQ(must(gguf::automatic_context(file, {}, ram)), 262144);
    EXPECT_EQ(must(gguf::automatic_context(file, {}, {48 * kGiB})), 131072);
    EXPECT_EQ(must(gguf::automatic_context(file, {}, {32 * kGiB})), 32768);
    EXPECT_EQ(must(gguf::automatic_context(file, {.kv_resident = 0}, ram)), 32768);
    EXPECT_FALSE(made(options, 80 * kGiB).streams_kv());

    const MemoryPlan streamed = made(options, 11 * kGiB);
    EXPECT_EQ(streamed.layout.resident_tokens, 32768);
    EXPECT_LE(streamed.device_bytes(), 11 * kGiB);
    EXPECT_EQ(streamed.experts.home, experts::Home::pinned);
    EXPECT_GT(streamed.pages, streamed.layout.pages_per_slot());
    stream_less(streamed, options);
    const MemoryPlan one_context = made(options, 11 * kGiB);
    EXPECT_EQ(one_context.pages, streamed.layout.pages_per_slot());
    stream_less(one_context, options);
    const MemoryPlan resident = made(options, 11 * kGiB);
    EXPECT_FALSE(resident.streams_kv());
    EXPECT_EQ(resident.footprint.page, streamed.footprint.page);
    EXPECT_GT(one_context.experts.slots, resident.experts.slots + 1000);
  });
}

TEST(MemoryPlan, StreamedKvLeavesTheConversationCacheItsRamHoweverManyTokensAreAskedFor) {
  on_disk([](FileSystem& files) {
    const gguf::ModelFile file = hollow_flash_next(files);
    const MemoryReading ram{64 * kGiB, 60 * kGiB};
    const EngineOptions options{
        .max_context = 262144, .kv_tokens = 4 * 262144, .conversation_cache_mib = 8192};
    const MemoryPlan made = must(plan_memory(options, {"a GPU"}, file, 11 * kGiB, ram));
    const uint64_t room =
        experts::ram_for_experts(ram) - made.footprint.shape.experts.bytes() - 8 * kGiB;
    EXPECT_EQ(made.pages, room / made.streamed_page_bytes());
  });
}

TEST(Ledger, RefusesWhatDoesNotFitAndTakesBackWhatIsDropped) {
  Ledger ledger("VRAM", 10 * kMiB);
  {
    const Ledger::Reservation weights = must(ledger.reserve(8 * kMiB, "weights"));
    EXPECT_TRUE(fails_with(ledger.reserve(3 * kMiB, "kv"), ErrorCode::out_of_memory,
                           "3 MiB of kv (VRAM: weights 8 MiB, of 10 MiB)"));
  }
  EXPECT_EQ(ledger.free_bytes(), 10 * kMiB);
}

}  // namespace
}  // namespace varve
