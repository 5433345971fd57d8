#include "engine/execute/assembly.h"

#include <algorithm>

#include "engine/execute/load_weights.h"

namespace varve {

Result<Footprint> Assembly::measure(const gguf::ModelFile& file, const Layout& layout) {
  const Memory nothing{.weights = {.in_place = layout.weights_in_place}};
  VARVE_ASSIGN(const auto assembly, build(file, layout, Footprint(), nothing));
  return assembly->footprint;
}

Result<std::unique_ptr<Assembly>> Assembly::build(const gguf::ModelFile& file, const Layout& layout,
                                                  const Footprint& footprint,
                                                  const Memory& memory) {
  auto assembly = std::make_unique<Assembly>(file, memory.weights);
  // Whether every tensor has a use is checked when the whole model is measured.
  if (!layout.layers.is_whole()) assembly->weights.ignore("");
  const Capacity& capacity = layout.capacity;
  Carver workspace(memory.workspace);
  Carver pinned(memory.pinned);

  assembly->page_table = {pinned, workspace,
                          static_cast<uint64_t>(capacity.slots) * layout.pages_per_slot()};
  KvPages pages({.type = layout.kv_type,
                 .pool = memory.pages,
                 .page_table = assembly->page_table.device,
                 .page_bytes = footprint.page - footprint.sparse_page,
                 .pages_per_slot = layout.pages_per_slot(),
                 .page_tokens = layout.page_tokens},
                {.pool = memory.sparse_pages,
                 .page_bytes = footprint.sparse_page,
                 .resident_tokens = layout.resident_tokens,
                 .windows = memory.kv_window.slice(footprint.kv_tags,
                                                   footprint.kv_window - footprint.kv_tags),
                 .tags = memory.kv_window.first(footprint.kv_tags)});
  SlotStates states(memory.states, footprint.slot_state);
  VARVE_ASSIGN(assembly->model, make_model({file.metadata, capacity, assembly->weights, workspace,
                                            pages, states, layout.layers}));

  const ModelShape& shape = assembly->model->shape();
  assembly->buffers = StepBuffers(pinned, workspace, capacity, shape);
  assembly->progress_flag = {pinned.take<uint32_t>(1).data};
  assembly->host_progress_flag = {pinned.take<uint32_t>(1).data};
  assembly->staging = pinned.take<float>(staging_floats(assembly->weights));
  assembly->bounce =
      pinned.take<std::byte>(std::min(32 * kMiB, pages.used_bytes() + states.used_bytes()));

  assembly->footprint = {.shape = shape,
                         .weights = assembly->weights.device_bytes(),
                         .workspace = workspace.used_bytes(),
                         .pinned = pinned.used_bytes(),
                         .page = pages.used_bytes(),
                         .sparse_page = pages.sparse_bytes(),
                         .kv_window = pages.tag_bytes() + pages.window_bytes(),
                         .kv_tags = pages.tag_bytes(),
                         .slot_state = states.used_bytes(),
                         .read_per_token = assembly->weights.bytes_read_per_token()};
  return assembly;
}

}  // namespace varve
