#include "server/model_parts.h"

#include <algorithm>

namespace varve {

Status add_parts(const gguf::ModelFile& model, bool is_encoder,
                 std::vector<wire::ModelPart>& parts) {
  for (size_t index = 0; index < model.files.size(); ++index) {
    File& file = *model.files[index];
    wire::ModelPart part{.path = file.path(), .is_encoder = is_encoder};
    VARVE_ASSIGN(part.stamp, file.stamp());
    part.header_bytes = part.stamp.size;
    for (const auto& [name, tensor] : model.tensors) {
      if (tensor.file != index) continue;
      part.header_bytes = std::min(part.header_bytes, tensor.offset);
      if (name != gguf::kNgramTableTensor) continue;
      part.unloaded_offset = tensor.offset;
      part.unloaded_bytes = tensor.bytes;
    }
    VARVE_ASSIGN(part.header_checksum, wire::checksum_of_header(file, part.header_bytes));
    parts.push_back(std::move(part));
  }
  return {};
}

}  // namespace varve
