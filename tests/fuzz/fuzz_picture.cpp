// Picture files. The libraries are the system's, so only varve's use of them is instrumented.

#include "server/pictures/file.h"
#include "tests/fuzz/fuzzer.h"

void varve::fuzz(std::string_view input) {
  constexpr pictures::Scale kScale{.token_side = 4, .most_tokens = 64};
  constexpr int64_t kMostPixelsDecoded = 1 << 18;  // larger ones only take longer
  (void)pictures::read_data_url(input, kScale);
  const Result<pictures::File> file = pictures::read_file_header(std::string(input), kScale);
  if (!file.ok() || file->size.area() > kMostPixelsDecoded) return;
  Budget budget;
  const Result<std::vector<uint8_t>> pixels = pictures::decode(*file, kScale, budget);
  VARVE_CHECK(!pixels.ok() || std::ssize(*pixels) == file->tokens.area() * 4 * 4 * 3);
}
