#pragma once

#include <array>
#include <cstdint>

#include "engine/formats/gguf/metadata.h"

// The picture encoder's file, which is apart from its model's.
namespace varve::gguf {

struct EncoderGeometry {
  int32_t blocks = 0;
  int32_t width = 0;
  int32_t heads = 0;
  int32_t ffn = 0;
  int32_t patch_side = 0;    // in pixels
  int32_t table_side = 0;    // of the table of positions, in patches
  int32_t output_width = 0;  // the model's
  float epsilon = 1e-6F;
  // By colour, of values from 0 to 1.
  std::array<float, 3> mean{0.5F, 0.5F, 0.5F};
  std::array<float, 3> deviation{0.5F, 0.5F, 0.5F};

  // A token stands for 2 x 2 patches.
  int32_t token_side() const { return 2 * patch_side; }
};

// Refuses an encoder that varve cannot run, or that is not for this model.
Result<EncoderGeometry> read_encoder_geometry(const Metadata& encoder, const Metadata& model);
Metadata metadata_of(const EncoderGeometry& geometry);

// The tokens in a block of the model's sparse attention; 1 if it has none.
Result<int32_t> attention_block_tokens(const Metadata& model);

}  // namespace varve::gguf
