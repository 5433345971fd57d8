#include "engine/execute/picture_encoder.h"

#include <algorithm>
#include <array>

#include "engine/cache/identity.h"
#include "engine/execute/check_operations.h"
#include "engine/execute/load_weights.h"
#include "engine/execute/picture_places.h"

namespace varve::vision {
namespace {

constexpr std::string_view kStage = "picture";
// Running answers pause for about this long, or for one operation if that is longer.
constexpr Duration kEncodingSlice = 200ms;
// The server answers at once, unless it is stopped.
constexpr Duration kPixelsLimit = 10min;

struct TowerBytes {
  uint64_t weights = 0;
  uint64_t workspace = 0;
};

Result<TowerBytes> measure_tower(const Encoder::Setup& setup) {
  Weights weights(setup.file.file, {.in_place = setup.device.info().is_cpu});
  Carver workspace;
  VARVE_ASSIGN(const Tower tower,
               Tower::build(setup.file.geometry, setup.most_tokens, weights, workspace));
  Program program;
  tower.encode({2, 2 * setup.most_tokens}, program);
  VARVE_TRY(check_operations(program, setup.device.info()));
  return TowerBytes{weights.device_bytes(), workspace.used_bytes()};
}

}  // namespace

Result<EncoderFile> EncoderFile::open(FileSystem& files, const std::string& path,
                                      const gguf::Metadata& model) {
  EncoderFile opened;
  VARVE_ASSIGN(opened.file, gguf::open_model(files, path));
  const auto geometry = gguf::read_encoder_geometry(opened.file.metadata, model);
  if (!geometry.ok()) return geometry.error().within(path);
  opened.geometry = *geometry;
  VARVE_ASSIGN(opened.block_tokens, gguf::attention_block_tokens(model));
  return opened;
}

// On a smaller card its memory would be taken from the expert cache, and slow every answer.
bool Encoder::prefers_cpu(const EngineOptions& options, uint64_t vram_bytes) {
  constexpr uint64_t kRoomyBytes = 20 * 1024 * kMiB;
  if (options.vision == Vision::cpu || options.vision == Vision::gpu)
    return options.vision == Vision::cpu;
  const uint64_t limit = options.vram_limit_mib > 0 ? options.vram_limit_mib * kMiB : vram_bytes;
  return std::min(limit, vram_bytes) < kRoomyBytes;
}

Result<uint64_t> Encoder::device_bytes(const Setup& setup) {
  VARVE_ASSIGN(const TowerBytes bytes, measure_tower(setup));
  return bytes.weights + bytes.workspace;
}

Result<std::unique_ptr<Encoder>> Encoder::create(const Watch& watch, const Setup& setup,
                                                 const Capacity& capacity, Ledger& device_ledger,
                                                 Ledger& pinned_ledger) {
  auto encoder = std::make_unique<Encoder>(watch, setup);
  // A GPU rounds differently.
  const std::array<uint64_t, 1> on_cpu{setup.device.info().is_cpu ? 1U : 0U};
  VARVE_ASSIGN(encoder->identity_,
               cache::model_identity(setup.file.file, on_cpu, [&] { watch.progress.advance(1); }));
  VARVE_TRY(encoder->allocate_memory(capacity, device_ledger, pinned_ledger));
  VARVE_ASSIGN(encoder->stream_,
               WatchedStream::create(watch, setup.device, encoder->progress_flag_));
  return encoder;
}

Status Encoder::allocate_memory(const Capacity& capacity, Ledger& device_ledger,
                                Ledger& pinned_ledger) {
  const auto take = [&](Ledger& ledger, Device& device, MemoryKind kind,
                        uint64_t bytes) -> Result<Out<std::byte>> {
    VARVE_ASSIGN(Allocation allocation, allocate(ledger, device, kind, bytes, "pictures"));
    return allocations_.emplace_back(std::move(allocation)).region();
  };
  Device& device = setup_.device;
  VARVE_ASSIGN(const TowerBytes bytes, measure_tower(setup_));
  Weights::Storage storage{.in_place = device.info().is_cpu};
  VARVE_ASSIGN(storage.files, mapped_files_.map(device, setup_.file.file));
  VARVE_ASSIGN(storage.device, take(device_ledger, device, MemoryKind::device, bytes.weights));
  VARVE_ASSIGN(const auto room, take(device_ledger, device, MemoryKind::device, bytes.workspace));
  Carver workspace(room);
  VARVE_ASSIGN(tower_, Tower::build(setup_.file.geometry, setup_.most_tokens,
                                    weights_.emplace(setup_.file.file, storage), workspace));

  Carver pinned;
  carve_pinned(capacity, pinned);
  VARVE_ASSIGN(const auto pinned_room,
               take(pinned_ledger, setup_.model_device, MemoryKind::pinned, pinned.used_bytes()));
  pinned = Carver(pinned_room);
  carve_pinned(capacity, pinned);
  return {};
}

void Encoder::carve_pinned(const Capacity& capacity, Carver& pinned) {
  const uint64_t width = setup_.file.geometry.output_width;
  progress_flag_ = {pinned.take<uint32_t>(1).data};
  constants_ = pinned.take<float>(staging_floats(*weights_));
  pixels_ = pinned.take<uint8_t>(tower_.pixels({2, 2 * setup_.most_tokens}).count);
  chunk_embeddings_ = pinned.take<float>(capacity.prefill_rows * width);
  held_.resize(capacity.slots);
  for (Held& held : held_) held.embeddings = pinned.take<float>(setup_.most_tokens * width);
}

Status Encoder::load() {
  return load_weights(*weights_, constants_, setup_.model_device, *stream_);
}

cache::Hash Encoder::key_of(const wire::Picture& picture) const {
  const std::array<uint64_t, 4> words{picture.hash_low, picture.hash_high,
                                      static_cast<uint64_t>(picture.rows),
                                      static_cast<uint64_t>(picture.columns)};
  return cache::extend(identity_, std::as_bytes(std::span(words)));
}

void Encoder::place(std::span<const wire::Picture> pictures, ops::Row& row) const {
  row.lag = lag_at(pictures, row.position);
  row.block_lag = lag_at(pictures, row.position - row.position % setup_.file.block_tokens);
}

Result<bool> Encoder::prepare(const Chunk& chunk, std::span<const wire::Picture> pictures,
                              std::vector<wire::FromEngine>& messages) {
  if (chunk != chunk_) {
    chunk_ = chunk;
    next_picture_ = 0;
    inlays_.clear();
    encoding_.reset();
  }
  for (; next_picture_ < pictures.size(); ++next_picture_) {
    const wire::Picture& picture = pictures[next_picture_];
    if (picture.position + picture.tokens() <= chunk.position) continue;
    if (picture.position >= chunk.position + chunk.tokens) break;
    watch_.progress.enter(wire::Stage::prefill, picture.position);
    const auto held = std::ranges::find(held_, std::optional(key_of(picture)), &Held::key);
    if (held != held_.end()) {
      VARVE_TRY(inlay(picture, *held));
      continue;
    }
    if (encoding_) {
      VARVE_TRY(encoding_->program.operations.empty() ? wait_for_pixels()
                                                      : encode_for_a_slice(picture));
    } else {
      encoding_ = Encoding{.wanted = {chunk.id, static_cast<int32_t>(next_picture_)},
                           .grid = {2 * picture.rows, 2 * picture.columns},
                           .asked = watch_.runtime.now()};
      messages.emplace_back(encoding_->wanted);
    }
    return true;
  }
  return false;
}

Status Encoder::receive(const wire::Pixels& pixels) {
  if (!encoding_ || pixels.id != encoding_->wanted.id || pixels.index != encoding_->wanted.index ||
      !encoding_->program.operations.empty()) {
    return {};
  }
  const Out<uint8_t> on_device = tower_.pixels(encoding_->grid);
  if (pixels.bytes.size() != on_device.count) {
    return make_error(ErrorCode::invalid_input, "a picture came as {} bytes, not {}",
                      pixels.bytes.size(), on_device.count);
  }
  const Out<uint8_t> staged = pixels_.first(on_device.count);
  setup_.model_device.write(staged, pixels.bytes);
  Program& program = encoding_->program = {{kStage, 0, chunk_.position}};
  program.add(ops::Copy{staged.bytes(), on_device.bytes()});
  const In<float> embeddings = tower_.encode(encoding_->grid, program);
  program.add(
      ops::Copy{embeddings.bytes(), held_[chunk_.slot].embeddings.first(embeddings.count).bytes()});
  return {};
}

// The link is read between steps, so this only lets some time pass.
Status Encoder::wait_for_pixels() {
  const Duration waited = watch_.runtime.now() - encoding_->asked;
  const Wait pause = watch_.runtime.within(std::clamp<Duration>(waited, 1ms, kEncodingSlice),
                                           "a picture from the server");
  if (waited > kPixelsLimit) return wait_expired(pause);
  watch_.progress.waiting_for(pause.what);
  watch_.runtime.sleep(pause);
  return {};
}

// Only the last operation writes to what the slot holds.
Status Encoder::encode_for_a_slice(const wire::Picture& picture) {
  const Instant end = watch_.runtime.now() + kEncodingSlice;
  const std::vector<Operation>& operations = encoding_->program.operations;
  while (encoding_->done < operations.size()) {
    if (watch_.runtime.now() >= end) return {};
    VARVE_TRY(run(operations[encoding_->done++]));
  }
  held_[chunk_.slot].key = key_of(picture);
  watch_.runtime.log(
      LogLevel::info, "picture_encoded",
      fmt::format("request {}: encoded a picture of {} tokens in {:.2f} s", chunk_.id,
                  picture.tokens(), to_seconds(watch_.runtime.now() - encoding_->asked)),
      {{"request", chunk_.id}, {"tokens", picture.tokens()}});
  encoding_.reset();
  return {};
}

Status Encoder::inlay(const wire::Picture& picture, const Held& held) {
  const uint64_t width = setup_.file.geometry.output_width;
  const int32_t first = std::max(picture.position, chunk_.position);
  const int32_t end =
      std::min(picture.position + picture.tokens(), chunk_.position + chunk_.tokens);
  const uint64_t offset = (first - chunk_.position) * width;
  const Out<float> to = chunk_embeddings_.slice(offset, (end - first) * width);
  const In<float> from = held.embeddings.slice((first - picture.position) * width, to.count);
  inlays_.push_back({first, end - first, to});
  return run({ops::Copy{from.bytes(), to.bytes()}, {kStage, -1, chunk_.position}});
}

Status Encoder::run(const Operation& operation) {
  stream_->begin(operation.label);
  VARVE_TRY(stream_->stream().submit(operation));
  return stream_->finish("a picture to be encoded");
}

}  // namespace varve::vision
