#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/cache/hash.h"
#include "engine/execute/mapped_files.h"
#include "engine/execute/watched_stream.h"
#include "engine/model/model.h"
#include "engine/model/vision_tower.h"
#include "engine/protocol/messages.h"
#include "engine/seam/ledger.h"

namespace varve::vision {

// An mmproj file that suits its model.
struct EncoderFile {
  static Result<EncoderFile> open(FileSystem& files, const std::string& path,
                                  const gguf::Metadata& model);

  gguf::ModelFile file;
  gguf::EncoderGeometry geometry;
  int32_t block_tokens = 1;  // of the model's sparse attention
};

// Gives a prompt chunk the embeddings of its pictures. It works a slice of time at once, so that
// answers go on meanwhile, and asks the server for a picture's pixels only when it must encode it.
class Encoder {
 public:
  struct Setup {
    const EncoderFile& file;
    int32_t most_tokens = 0;  // in a picture
    Device& device;           // that encodes
    Device& model_device;
  };
  // Some tokens of a request, of which the model reads no others until it has read these.
  struct Chunk {
    wire::RequestId id = 0;
    int32_t slot = 0;
    int32_t position = 0;
    int32_t tokens = 0;

    bool operator==(const Chunk&) const = default;
  };

  // Whether `--vision` has it run on the CPU, beside a model on a GPU with this much memory.
  static bool prefers_cpu(const EngineOptions& options, uint64_t vram_bytes);
  // Of the encoding device's own memory.
  static Result<uint64_t> device_bytes(const Setup& setup);
  // Allocates, and starts no work. Every ledger and device outlives the encoder.
  static Result<std::unique_ptr<Encoder>> create(const Watch& watch, const Setup& setup,
                                                 const Capacity& capacity, Ledger& device_ledger,
                                                 Ledger& pinned_ledger);
  Encoder(const Watch& watch, const Setup& setup) : watch_(watch), setup_(setup) {}

  Status load();

  int32_t most_tokens() const { return setup_.most_tokens; }
  // For the conversation cache: differs if the picture, its size or the encoder does.
  cache::Hash key_of(const wire::Picture& picture) const;
  // Sets the row's lags.
  void place(std::span<const wire::Picture> pictures, ops::Row& row) const;

  // Takes a step towards having the chunk's embeddings, and may add to `messages`. False if it has
  // them and had nothing to do.
  Result<bool> prepare(const Chunk& chunk, std::span<const wire::Picture> pictures,
                       std::vector<wire::FromEngine>& messages);
  // Of the chunk that was last prepared, in pinned memory.
  const std::vector<Inlay>& inlays() const { return inlays_; }
  // Those that it no longer waits for are dropped.
  Status receive(const wire::Pixels& pixels);

 private:
  // A slot's last picture, whose rest the slot's next chunk may need.
  struct Held {
    Out<float> embeddings;
    std::optional<cache::Hash> key;
  };
  // The picture that is being encoded.
  struct Encoding {
    wire::PixelsWanted wanted;
    ops::PatchGrid grid;
    Instant asked;
    Program program;  // empty until the pixels have come
    size_t done = 0;  // of its operations
  };

  Status allocate_memory(const Capacity& capacity, Ledger& device_ledger, Ledger& pinned_ledger);
  void carve_pinned(const Capacity& capacity, Carver& pinned);
  Status wait_for_pixels();
  Status encode_for_a_slice(const wire::Picture& picture);
  Status inlay(const wire::Picture& picture, const Held& held);
  Status run(const Operation& operation);

  Watch watch_;
  Setup setup_;
  cache::Hash identity_;
  MappedFiles mapped_files_;
  std::vector<Allocation> allocations_;
  std::optional<Weights> weights_;
  Tower tower_;
  // These are pinned.
  Flag progress_flag_;
  Out<float> constants_;
  Out<uint8_t> pixels_;
  Out<float> chunk_embeddings_;
  std::vector<Held> held_;  // by slot
  std::unique_ptr<WatchedStream> stream_;

  Chunk chunk_;
  size_t next_picture_ = 0;  // of the chunk's request: the first that is not yet inlaid
  std::vector<Inlay> inlays_;
  std::optional<Encoding> encoding_;
};

}  // namespace varve::vision
