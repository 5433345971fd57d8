#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/ops/operands.h"

namespace varve {

// A table far too large for memory, of which each token reads a few rows. Which ones is a hash of
// the token and those just before it, so they can be fetched before the model runs.
struct NgramTable {
  struct Head {
    int32_t first_row = 0;
    int32_t rows = 0;
  };

  ops::Matrix matrix;                 // in the mapped file
  std::vector<uint64_t> multipliers;  // of the token, of the one before it, ...
  std::vector<Head> heads;            // equally many for 2-grams, for 3-grams, ...
  int32_t end_token = 0;              // hides what came before it, and stands in for that

  // Appends a row for each head, with the table's row as its `token`. `tokens` is a sequence up to
  // and including the token that reads them, or at least its last multipliers.size() tokens.
  void append_rows(std::span<const int32_t> tokens, std::vector<ops::Row>& rows) const;
};

}  // namespace varve
