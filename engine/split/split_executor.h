#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/execute/executor.h"
#include "engine/split/link.h"
#include "engine/split/plan.h"
#include "engine/split/rounds.h"

namespace varve::split {

// The executor of the last card, which has the output head, and which takes every step through the
// cards before it. To its callers it is one device, with the plan's `whole`.
class SplitExecutor final : public Executor {
 public:
  // As Executor::create(), which it is for a plan of one card.
  static Result<std::unique_ptr<Executor>> create(const Watch& watch, std::span<const Card> cards,
                                                  std::span<const std::unique_ptr<Device>> devices,
                                                  Device* host, const gguf::ModelFile& file,
                                                  const Plan& plan);
  SplitExecutor(const Watch& watch, Device& last, Device* host, const Plan& plan);

  uint64_t bytes_to_load() const override;
  Status load() override;
  Status lend_spare_slots(bool lent) override;
  void begin_sequence(int32_t slot, std::span<const int32_t> tokens) override;
  Status prefill(std::span<const ops::Row> rows, int32_t first_layer, int32_t layer_count,
                 std::span<const Inlay> inlays) override;
  Result<std::vector<ops::Sampled>> decode(std::span<const ops::Row> rows, const SampleInput& input,
                                           bool use_graph, bool tentative) override;
  Status commit(std::span<const int32_t> kept) override;
  Status copy(std::span<const ops::Copy> copies) override;
  Status while_idle() override;
  Status settle() override;
  Status keep_free(uint64_t bytes) override;
  wire::Gauges read_gauges() override;
  Ledger& first_device_ledger() override { return earlier_.front()->first_device_ledger(); }
  Result<experts::Usage> expert_usage() override;
  std::vector<Out<std::byte>> page(int32_t index) const override;
  std::vector<Out<std::byte>> state(int32_t slot) const override;
  const MemoryPlan& plan() const override { return whole_; }

 private:
  // Calls name Executor's own functions, since the last of these is this very object.
  struct Part {
    Executor* executor = nullptr;
    std::string name;
    std::unique_ptr<Link> link;  // from the card before
  };

  using Pieces = std::vector<Out<std::byte>>;

  Pieces pieces_of(const std::function<Pieces(const Executor&)>& of_card) const;
  // Errors get the card's name.
  Status on(size_t card, const std::function<Status(Executor&)>& work);
  Status on_each(const std::function<Status(Executor&)>& work);
  Status run(const Round& round, std::span<const ops::Row> rows, std::span<const Inlay> inlays);
  // From the card before to this one.
  Status hand_over(size_t card, ops::Pass pass, std::span<const ops::Row> rows);
  Status test_link(size_t card);
  std::string link_name(size_t card) const;
  std::span<const ops::Row> chunk_of(std::span<const ops::Row> rows, int32_t chunk) const;

  Runtime& runtime_;
  MemoryPlan whole_;
  int32_t chunk_rows_;
  std::vector<int32_t> bounds_;  // see plan_rounds()
  std::vector<std::unique_ptr<Executor>> earlier_;
  std::vector<Part> parts_;
};

}  // namespace varve::split
