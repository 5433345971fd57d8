#pragma once

#include <string>

#include "engine/seam/status.h"
#include "sim/import/read/evidence.h"

namespace varve::importer {

// Whether the text is JSON with block hashes.
bool is_trace(std::string_view text);

// kv-cache-tester's sessions or Mooncake's requests: one a line, in an array, or one to the file.
Status read_trace(const std::string& file, std::string_view text, Evidence& evidence);

}  // namespace varve::importer
