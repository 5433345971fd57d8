#include "engine/formats/gguf/signature.h"

#include <algorithm>
#include <cstring>

#include "engine/formats/gguf/format.h"

namespace varve::gguf {
namespace {

struct Foreign {
  std::string_view start;
  std::string_view description;
};

constexpr auto kForeignFiles = std::to_array<Foreign>({
    {"version https://git-lfs", "it is a Git LFS pointer; 'varve pull' downloads the model itself"},
    {"<", "it is a web page (HTML or XML); 'varve pull' downloads the model itself"},
    {"PK\x03\x04", "it is a ZIP archive or a PyTorch checkpoint"},
    {"\x1f\x8b", "it is compressed with gzip"},
    {"lmgg", "it has the older GGML format"},
    {"fmgg", "it has the older GGMF format"},
    {"tjgg", "it has the older GGJT format"},
    {"{", "it is JSON text"},
});

std::string_view describe_foreign(std::string_view start) {
  if (start.empty()) return "it is empty";
  // The header's length, in 8 bytes of which the last 4 are zero, and then the JSON header.
  if (start.size() > 8 && start.substr(4, 5) == std::string_view("\0\0\0\0{", 5)) {
    return "it is a safetensors file; 'varve pull FOLDER' converts the folder that holds it";
  }
  start.remove_prefix(std::min(start.size(), start.find_first_not_of(" \t\r\n\xEF\xBB\xBF")));
  for (const Foreign& foreign : kForeignFiles) {
    if (start.starts_with(foreign.start)) return foreign.description;
  }
  return "it does not start with the letters GGUF";
}

}  // namespace

Status check_signature(std::string_view start) {
  if (!start.starts_with(kMagic)) {
    return make_error(ErrorCode::invalid_input, "not a GGUF file: {}", describe_foreign(start));
  }
  uint32_t version = 0;
  if (start.size() < kMagic.size() + sizeof version) {
    return make_error(ErrorCode::invalid_input, "the file is truncated: it has only {} bytes",
                      start.size());
  }
  std::memcpy(&version, start.data() + kMagic.size(), sizeof version);
  // Version 3 only added big-endian files.
  if (version == kVersion || version == 2) return {};
  if (version != 0 && (version & 0xFFFF) == 0) {
    return Error{ErrorCode::unsupported, "it is big-endian GGUF; only little-endian is supported"};
  }
  return make_error(ErrorCode::unsupported, "it has GGUF version {}; only 2 and 3 are supported",
                    version);
}

}  // namespace varve::gguf
