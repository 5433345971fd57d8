#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/execute/memory_plan.h"

// A model's layers over several cards. A "card" is an open device: two may be one GPU, or the CPU.
namespace varve::split {

struct Card {
  int32_t gpu = 0;
  DeviceInfo info;
  MemoryReading memory;
  uint64_t ceiling_bytes = UINT64_MAX;  // for a plan that must take less than one that failed
  uint64_t encoder_bytes = 0;  // of the picture encoder: in the ledger, but not the model's
};

struct Plan {
  std::vector<MemoryPlan> cards;
  // As if the cards were one device, whose chunk is a run of the cards' chunks.
  MemoryPlan whole;
};

// The GPUs that the options ask for, in the order of their layers.
struct GpuChoice {
  std::vector<int32_t> gpus;
  bool as_many_as_exist = false;  // the list ends at the first that the machine lacks
};

Result<GpuChoice> choose_gpus(const EngineOptions& options);

// Gives each card its layers, and all of them the same chunk size, slots and KV pages. For one
// card, this is plan_memory(). `auto` leaves out the last cards if there are too few layers.
Result<Plan> plan_cards(const EngineOptions& options, const gguf::ModelFile& file,
                        std::span<const Card> cards, MemoryReading ram);

// "GPU 1", or for the CPU "part 1".
std::string name_of(std::span<const Card> cards, size_t index);
// The card's name; in a split, "GPU 1 (its name), layers 24 to 47".
std::string describe(const Plan& plan, std::span<const Card> cards, size_t index);

}  // namespace varve::split
