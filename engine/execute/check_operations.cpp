#include "engine/execute/check_operations.h"

#include "engine/seam/gpu_limits.h"

namespace varve {

Program operations_of_step(const Assembly& assembly, LayerRange held, ops::Pass pass,
                           int32_t rows) {
  Program program;
  const Model& model = *assembly.model;
  const Batch batch{pass, {nullptr, static_cast<uint64_t>(rows)}};
  if (held.has_embedding()) model.embed(batch, program);
  for (int32_t layer = held.first; layer < held.end_in(model.shape().layers); ++layer) {
    program.label.layer = layer;
    model.layer(layer, batch, program);
  }
  if (pass == ops::Pass::decode) model.replay(batch, program);
  program.label.layer = Label().layer;
  if (!held.has_head()) return program;
  model.head(batch, 1, assembly.buffers.logits_of(1), program);
  if (pass == ops::Pass::decode && model.shape().drafts) {
    model.draft(batch, assembly.buffers.logits_of(rows), program);
  }
  assembly.buffers.sample(1, program);
  return program;
}

Status check_operations(const Program& program, const DeviceInfo& device) {
  if (device.is_cpu) return {};  // its kernels take all that a file's geometry may ask for
  for (const Operation& operation : program.operations) {
    const Status status = check_gpu_limits(operation, device.shared_bytes);
    if (status.ok()) continue;
    const int32_t layer = operation.label.layer;
    return make_error(ErrorCode::unsupported, "{}{}; --device cpu has no such limit",
                      layer < 0 ? "" : fmt::format("layer {}: ", layer), status.error().message);
  }
  return {};
}

Status check_operations(const gguf::ModelFile& file, const Layout& layout,
                        const DeviceInfo& device) {
  VARVE_ASSIGN(const auto assembly, Assembly::build(file, layout, Footprint(), {}));
  for (const ops::Pass pass : {ops::Pass::decode, ops::Pass::prefill}) {
    // Operations differ only between a few rows and many.
    for (const int32_t rows : {1, layout.capacity.rows(pass)}) {
      VARVE_TRY(check_operations(operations_of_step(*assembly, layout.layers, pass, rows), device));
    }
  }
  return {};
}

}  // namespace varve
