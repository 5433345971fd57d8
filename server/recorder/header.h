#pragma once

#include "engine/formats/gguf/model_file.h"
#include "engine/protocol/options.h"
#include "server/recorder/recording.h"

namespace varve::recorder {

std::string_view varve_protocol();

// The parts that do not change while the server runs.
Header make_header(Options options, const gguf::ModelFile& file);

}  // namespace varve::recorder
