#pragma once

#include <cstdint>
#include <memory>

#include "engine/execute/step_buffers.h"
#include "engine/model/model.h"

namespace varve {

// What decides how a model lies in memory.
struct Layout {
  Capacity capacity;
  ops::KvType kv_type = ops::KvType::f16;
  int32_t page_tokens = 0;
  bool weights_in_place = false;  // the device reads them from the mapped files
  LayerRange layers;
  int32_t resident_tokens = 0;  // of each sparse layer, if its KV is streamed

  int32_t pages_per_slot() const { return (capacity.context + page_tokens - 1) / page_tokens; }
};

// The bytes that a Layout takes.
struct Footprint {
  ModelShape shape;
  uint64_t weights = 0;  // in device memory
  uint64_t workspace = 0;
  uint64_t pinned = 0;
  uint64_t page = 0;
  uint64_t sparse_page = 0;  // the part of a page that can be streamed
  uint64_t kv_window = 0;    // device memory for streaming,
  uint64_t kv_tags = 0;      // which begins with these
  uint64_t slot_state = 0;
  uint64_t read_per_token = 0;  // of the weights
};

// A model and its step buffers, laid out over allocated memory. measure() does the same without
// memory, to learn how much to allocate.
class Assembly {
 public:
  struct Memory {
    Weights::Storage weights;
    Out<std::byte> workspace;
    Out<std::byte> pinned;
    Out<std::byte> pages;
    Out<std::byte> sparse_pages;
    Out<std::byte> kv_window;
    Out<std::byte> states;
  };

  static Result<Footprint> measure(const gguf::ModelFile& file, const Layout& layout);
  static Result<std::unique_ptr<Assembly>> build(const gguf::ModelFile& file, const Layout& layout,
                                                 const Footprint& footprint, const Memory& memory);

  Assembly(const gguf::ModelFile& file, const Weights::Storage& storage) : weights(file, storage) {}

  Weights weights;
  std::unique_ptr<Model> model;
  StepBuffers buffers;
  Staged<int32_t> page_table;
  Flag progress_flag;
  Flag host_progress_flag;
  Out<float> staging;     // pinned, for the model's constants
  Out<std::byte> bounce;  // pinned, for copies to and from the conversation cache
  Footprint footprint;
};

}  // namespace varve
