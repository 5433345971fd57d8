#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "engine/seam/gpu/context.h"

// `abort` is the pinned word that releases every AwaitFlag.
namespace varve::gpu {

Result<std::unique_ptr<Stream>> make_stream(Context& context, const uint32_t* abort,
                                            std::string_view name);
Result<std::unique_ptr<Event>> make_event(Context& context);
Result<std::unique_ptr<Graph>> make_graph(Context& context, const uint32_t* abort,
                                          std::span<const Operation> operations);

}  // namespace varve::gpu
