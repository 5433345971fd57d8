#include "server/pictures/file.h"

#include <openssl/evp.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "server/pictures/formats.h"
#include "server/pictures/resize.h"

namespace varve::pictures {
namespace {

constexpr int32_t kLeastTokens = 64;

struct Format {
  std::string_view name;
  std::string_view first_bytes;
  Result<Header> (*read_header)(std::string_view file);
  Result<std::vector<uint8_t>> (*decode)(std::string_view file, Budget& budget);

  Error damaged(const Error& error) const {
    return unreadable(fmt::format("is a {} file that cannot be read: {}", name, error.message));
  }
};

constexpr std::array kFormats = {Format{"PNG", "\x89PNG", read_png_header, decode_png},
                                 Format{"JPEG", "\xFF\xD8", read_jpeg_header, decode_jpeg},
                                 Format{"GIF", "GIF8", read_gif_header, decode_gif},
                                 Format{"WebP", "RIFF", read_webp_header, decode_webp}};

// By its first bytes: clients often name the wrong type.
Result<Format> format_of(std::string_view bytes) {
  for (const Format& format : kFormats) {
    if (bytes.starts_with(format.first_bytes)) return format;
  }
  return unreadable("is not a PNG, JPEG, GIF or WebP file");
}

// Line breaks and missing padding are forgiven.
Result<std::string> decode_base64(std::string_view text) {
  std::string digits(text);
  std::erase_if(digits, [](char c) { return c == '\n' || c == '\r' || c == ' ' || c == '='; });
  const size_t size = digits.size() * 3 / 4;
  digits.resize((digits.size() + 3) / 4 * 4, 'A');
  std::string bytes(digits.size() / 4 * 3, '\0');
  if (EVP_DecodeBlock(reinterpret_cast<uint8_t*>(bytes.data()), unsigned_bytes(digits),
                      static_cast<int>(digits.size())) < 0) {
    return unreadable("is not valid base64");
  }
  bytes.resize(size);
  return bytes;
}

Status check_size(Size size) {
  if (size.area() > 0 && size.area() <= kMaxPixels && std::max(size.width, size.height) <= kMaxSide)
    return {};
  return unreadable(fmt::format("has {} x {} pixels; the limits are {} million, and {} a side",
                                size.width, size.height, kMaxPixels / 1'000'000, kMaxSide));
}

}  // namespace

Result<File> read_data_url(std::string_view url, Scale scale) {
  if (!url.starts_with("data:")) {
    return unreadable(
        "must be a data URL or base64 data: varve fetches nothing and stores no files");
  }
  const std::string_view head = url.substr(0, url.find(','));
  if (head == url || !head.ends_with(";base64")) return unreadable("is a data URL without base64");
  VARVE_ASSIGN(std::string bytes, decode_base64(url.substr(head.size() + 1)));
  return read_file_header(std::move(bytes), scale);
}

Result<File> read_file_header(std::string bytes, Scale scale) {
  VARVE_ASSIGN(const Format format, format_of(bytes));
  const Result<Header> header = format.read_header(bytes);
  if (!header.ok()) return format.damaged(header.error());
  VARVE_TRY(check_size(header->size));
  File file{std::move(bytes), header->size, header->orientation};
  file.tokens = tokens_for(file.orientation.upright(file.size), scale);
  const XXH128_hash_t hash = XXH3_128bits(file.bytes.data(), file.bytes.size());
  file.hash_low = hash.low64;
  file.hash_high = hash.high64;
  return file;
}

// The roundings are those of the model's own processor.
Size tokens_for(Size pixels, Scale scale) {
  const double side = scale.token_side;
  const auto area = static_cast<double>(pixels.area());
  const int32_t most = scale.most_tokens;
  const int32_t least = std::min(kLeastTokens, most);
  const auto sides = [&](auto tokens_along) {
    return Size{static_cast<int32_t>(tokens_along(pixels.width)),
                static_cast<int32_t>(tokens_along(pixels.height))};
  };
  Size tokens = sides([&](double length) { return std::nearbyint(length / side); });
  if (tokens.area() > most) {
    const double shrink = std::sqrt(area / (most * side * side));
    tokens = sides([&](double length) { return std::floor(length / shrink / side); });
  } else if (tokens.area() < least) {
    const double grow = std::sqrt(least * side * side / area);
    tokens = sides([&](double length) { return std::ceil(length * grow / side); });
  }
  // Those can pass a low limit, or leave a thin strip no token across.
  int32_t& shorter = tokens.width < tokens.height ? tokens.width : tokens.height;
  int32_t& longer = &shorter == &tokens.width ? tokens.height : tokens.width;
  shorter = std::clamp(shorter, 1, most);
  longer = std::clamp(longer, 1, most / shorter);
  return tokens;
}

Result<std::vector<uint8_t>> decode(const File& file, Scale scale, Budget& budget) {
  VARVE_ASSIGN(const Format format, format_of(file.bytes));
  const Result<std::vector<uint8_t>> stored = format.decode(file.bytes, budget);
  if (!stored.ok()) return format.damaged(stored.error());
  const Size scaled{file.tokens.width * scale.token_side, file.tokens.height * scale.token_side};
  if (file.orientation == Orientation()) return resize(*stored, file.size, scaled, budget);
  return resize(turn_upright(*stored, file.size, file.orientation),
                file.orientation.upright(file.size), scaled, budget);
}

// A progressive JPEG takes the most memory, for the coefficients of up to four inks.
Budget::Cost cost_of_decoding(const File& file) {
  const auto pixels = static_cast<uint64_t>(file.size.area());
  return {.steps = pixels / 8, .bytes = 11 * pixels};
}

}  // namespace varve::pictures
