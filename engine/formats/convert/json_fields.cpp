#include "engine/formats/convert/json_fields.h"

namespace varve::convert {
namespace {

using nlohmann::json;

constexpr uint64_t kMaxJsonBytes = 256 * kMiB;
constexpr int kMaxDepth = 64;
constexpr uint32_t kMaxCount = 1 << 24;

// The parser's own callback could do this, but makes it take quadratic time on wide objects.
bool nests_too_deeply(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size() && depth <= kMaxDepth; ++at) {
    const char letter = text[at];
    if (letter == '\\') ++at;
    if (letter == '"') in_string = !in_string;
    if (in_string) continue;
    if (letter == '[' || letter == '{') ++depth;
    if (letter == ']' || letter == '}') --depth;
  }
  return depth > kMaxDepth;
}

const json kNull;

}  // namespace

Result<json> parse_json(std::string_view text) {
  if (nests_too_deeply(text)) {
    return make_error(ErrorCode::invalid_input, "its JSON nests deeper than {} levels", kMaxDepth);
  }
  try {
    return json::parse(text);
  } catch (const json::exception& error) {
    const std::string_view what = error.what();
    return make_error(ErrorCode::invalid_input, "it is not JSON: {}",
                      what.substr(what.find("] ") + 2, 160));
  }
}

Result<json> read_json(FileSystem& files, const std::string& path) {
  VARVE_ASSIGN(const std::string text, read_file(files, path, kMaxJsonBytes));
  Result<json> parsed = parse_json(text);
  if (!parsed.ok()) return parsed.error().within(path);
  if (!parsed->is_object()) {
    return make_error(ErrorCode::invalid_input, "{}: it is not a JSON object", path);
  }
  return parsed;
}

Result<json> read_optional_json(FileSystem& files, const std::string& path) {
  Result<json> parsed = read_json(files, path);
  if (parsed.is(ErrorCode::not_found)) return json::object();
  return parsed;
}

const json& member(const json& object, std::string_view key) {
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

int32_t JsonFields::count(std::string_view key, std::optional<int32_t> fallback) const {
  const json& value = at(key);
  if (value.is_null() && fallback) return *fallback;
  if (value.is_number_unsigned() && value >= 1 && value <= kMaxCount) return value.get<int32_t>();
  refuse(key, fmt::format("an integer from 1 to {}", kMaxCount));
  return 1;
}

double JsonFields::number(std::string_view key, std::optional<double> fallback) const {
  const json& value = at(key);
  if (value.is_null() && fallback) return *fallback;
  if (value.is_number() && value > 0 && value < 1e30) return value.get<double>();
  refuse(key, "a number above 0");
  return 1;
}

bool JsonFields::flag(std::string_view key, bool fallback) const {
  if (at(key).is_boolean()) return at(key).get<bool>();
  if (has(key)) refuse(key, "true or false");
  return fallback;
}

std::string JsonFields::text(std::string_view key, std::optional<std::string_view> fallback) const {
  if (at(key).is_string()) return at(key).get<std::string>();
  if (has(key) || !fallback) refuse(key, "text");
  return std::string(fallback.value_or(""));
}

void JsonFields::require(bool holds, ErrorCode code, std::string message) const {
  if (!holds && status_.ok()) status_ = Error{code, std::move(message)};
}

void JsonFields::refuse(std::string_view key, std::string_view wanted) const {
  require(
      false, ErrorCode::invalid_input,
      has(key) ? fmt::format("'{}' is not {}", key, wanted) : fmt::format("'{}' is missing", key));
}

}  // namespace varve::convert
