#pragma once

#include "kernels/gpu/launcher.h"
#include "kernels/ops/hyper.h"

// The quick forms of HyperRead. hyper.cu has the one that takes any sizes.
namespace varve::gpu {

// Two launches, up to Flash-Next's sizes.
bool has_decode_form(const ops::HyperRead& op);
void enqueue_decode_read(Launcher& launcher, const ops::HyperRead& op);

// A HyperRead of a prompt chunk. False if it has no kernels for this operation.
bool enqueue_tiled_read(Launcher& launcher, const ops::HyperRead& op);

}  // namespace varve::gpu
