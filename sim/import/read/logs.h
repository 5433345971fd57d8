#pragma once

#include <string>

#include "engine/seam/status.h"
#include "sim/import/read/engine_log.h"
#include "sim/import/read/llama_log.h"
#include "sim/import/read/server_log.h"
#include "sim/import/read/varve_log.h"

namespace varve::importer {

// The logs of Strata, varve, llama.cpp and Ollama: alone, mixed, or pasted into a bug report.
class LogReader {
 public:
  explicit LogReader(Evidence& evidence)
      : evidence_(evidence),
        engine_(patterns_, evidence),
        server_(patterns_, evidence),
        varve_(patterns_, evidence),
        llama_(patterns_, evidence) {}

  Status read(const std::string& file, std::string_view text);
  // Once, after the last file.
  void finish();

 private:
  bool read_log_line(std::string_view line);
  void add_what_prose_tells();

  Evidence& evidence_;
  Patterns patterns_;
  EngineLog engine_;
  ServerLog server_;
  VarveLog varve_;
  LlamaLog llama_;
  std::string prose_;
};

}  // namespace varve::importer
