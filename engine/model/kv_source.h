#pragma once

#include "engine/model/block.h"

namespace varve::transformer {

// What an Attention reads.
struct KvSource {
  In<ops::Row> rows;
  ops::KvLayer kv;
};

// After the batch's rows have been stored: `kv` itself, or what is fetched from it if it is
// streamed. `pass` is the Attention's, which need not be the batch's.
KvSource fetch_if_streamed(BlockContext& context, ops::Pass pass, const ops::KvLayer& kv,
                           const KvWindow& window, const ops::Selection& selection);
// The same for rows that attend to nothing.
void forget_if_streamed(BlockContext& context, const ops::KvLayer& kv, const KvWindow& window);

}  // namespace varve::transformer
