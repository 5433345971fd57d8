#pragma once

#include <memory>
#include <vector>

#include "engine/formats/gguf/model_file.h"
#include "engine/model/program.h"
#include "engine/seam/device.h"

namespace varve {

// A model's files in the address space.
class MappedFiles {
 public:
  // Returns each file's bytes. The device and the file outlive this.
  Result<std::vector<In<std::byte>>> map(Device& device, const gguf::ModelFile& file);

  // Has the program's copies read through mappings that last only until end_detour(). Pages that
  // were copied once then count as the page cache's, and not as this process's too.
  Status detour(Program& program);
  void end_detour();

 private:
  struct Part {
    File* file;
    std::unique_ptr<Buffer> lasting;
    std::unique_ptr<Buffer> passing;
  };

  Status detour(In<std::byte>& region);

  Device* device_ = nullptr;
  std::vector<Part> parts_;
};

}  // namespace varve
