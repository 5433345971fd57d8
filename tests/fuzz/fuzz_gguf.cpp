#include <cstring>

#include "engine/formats/gguf/header.h"
#include "engine/formats/gguf/vocabulary.h"
#include "tests/fuzz/fuzzer.h"

namespace varve {
namespace {

// The input, and then zeros where a model's weights would lie.
class InputFile final : public File {
 public:
  explicit InputFile(std::string_view input) : input_(input) {}

  const std::string& path() const noexcept override { return path_; }
  Result<uint64_t> size() override { return bytes(); }
  Result<FileStamp> stamp() override { return Error(); }
  Status read_at(uint64_t offset, std::span<std::byte> into) override {
    if (offset > bytes() || into.size() > bytes() - offset) return Error{ErrorCode::io, "too far"};
    if (into.empty()) return {};
    std::memset(into.data(), 0, into.size());
    if (offset < input_.size())
      input_.copy(reinterpret_cast<char*>(into.data()), into.size(), offset);
    return {};
  }

  Status write_at(uint64_t /*offset*/, std::span<const std::byte> /*bytes*/) override {
    return Error();
  }
  Status resize(uint64_t /*size*/) override { return Error(); }
  Status sync() override { return Error(); }
  Status lock() override { return Error(); }
  Result<std::unique_ptr<Mapping>> map() override { return Error(); }

 private:
  uint64_t bytes() const { return input_.size() + 4 * kMiB; }

  std::string path_ = "input.gguf";
  std::string_view input_;
};

}  // namespace

void fuzz(std::string_view input) {
  InputFile file(input);
  const Result<gguf::Header> header = gguf::read_header(file);
  if (!header.ok()) return;
  for (const auto& [name, tensor] : header->tensors) {
    VARVE_CHECK(tensor.offset <= *file.size() && tensor.bytes <= *file.size() - tensor.offset);
  }
  (void)gguf::read_vocabulary(header->metadata);
}

}  // namespace varve
