#pragma once

#include "engine/formats/gguf/mmproj.h"
#include "engine/formats/synth/synth.h"

namespace varve::synth {

// Flash-Next's picture encoder for a full-size model, and two blocks with patches of 4 pixels for
// a tiny one.
gguf::EncoderGeometry encoder_for(const arch::Geometry& model);

// Writes the mmproj file for the recipe's model: in BF16 at full size, and in F32 if tiny.
Result<std::string> write_encoder(FileSystem& files, const std::string& path, const Recipe& recipe);

}  // namespace varve::synth
