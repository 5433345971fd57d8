#include "engine/formats/gguf/metadata.h"

#include <concepts>
#include <optional>
#include <utility>

namespace varve::gguf {
namespace {

template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

template <class T>
std::optional<int64_t> as_integer(const T& value) {
  if constexpr (Integer<T>) {
    if (std::in_range<int64_t>(value)) return static_cast<int64_t>(value);
  }
  return std::nullopt;
}

template <class T>
std::optional<double> as_number(const T& value) {
  if constexpr (Integer<T> || std::floating_point<T>) return static_cast<double>(value);
  return std::nullopt;
}

// Arrays of flags count as integers: files differ in which of the two they use.
template <std::integral T>
std::optional<std::vector<int64_t>> as_integers(const std::vector<T>& values) {
  if constexpr (std::same_as<T, uint64_t>) {
    for (const uint64_t value : values) {
      if (!std::in_range<int64_t>(value)) return std::nullopt;
    }
  }
  return std::vector<int64_t>(values.begin(), values.end());
}

std::optional<std::vector<int64_t>> as_integers(const auto& /*other*/) { return std::nullopt; }

Error wrong_kind(std::string_view key, std::string_view kind) {
  return make_error(ErrorCode::invalid_input, "the metadata key '{}' is not {}", key, kind);
}

Result<const Value*> find(const Metadata& metadata, std::string_view key) {
  const auto entry = metadata.entries().find(key);
  if (entry == metadata.entries().end()) {
    return make_error(ErrorCode::invalid_input, "the metadata key '{}' is missing", key);
  }
  return &entry->second;
}

template <class T, class Convert>
Result<T> converted(const Metadata& metadata, std::string_view key, std::string_view kind,
                    Convert convert) {
  VARVE_ASSIGN(const Value* value, find(metadata, key));
  std::optional<T> result = std::visit(convert, *value);
  if (!result) return wrong_kind(key, kind);
  return *std::move(result);
}

template <class T>
Result<const T*> exactly(const Metadata& metadata, std::string_view key, std::string_view kind) {
  VARVE_ASSIGN(const Value* value, find(metadata, key));
  if (const T* typed = std::get_if<T>(value)) return typed;
  return wrong_kind(key, kind);
}

}  // namespace

bool Metadata::has(std::string_view key) const { return entries_.contains(key); }

void Metadata::set(std::string key, Value value) {
  entries_.insert_or_assign(std::move(key), std::move(value));
}

Result<int64_t> Metadata::integer(std::string_view key) const {
  return converted<int64_t>(*this, key, "an integer",
                            [](const auto& value) { return as_integer(value); });
}

Result<int64_t> Metadata::integer(std::string_view key, int64_t fallback) const {
  return has(key) ? integer(key) : fallback;
}

Result<double> Metadata::number(std::string_view key) const {
  return converted<double>(*this, key, "a number",
                           [](const auto& value) { return as_number(value); });
}

Result<double> Metadata::number(std::string_view key, double fallback) const {
  return has(key) ? number(key) : fallback;
}

Result<bool> Metadata::boolean(std::string_view key, bool fallback) const {
  if (!has(key)) return fallback;
  VARVE_ASSIGN(const bool* value, exactly<bool>(*this, key, "true or false"));
  return *value;
}

Result<std::string> Metadata::text(std::string_view key) const {
  VARVE_ASSIGN(const std::string* value, exactly<std::string>(*this, key, "text"));
  return *value;
}

Result<std::string> Metadata::text(std::string_view key, std::string_view fallback) const {
  return has(key) ? text(key) : std::string(fallback);
}

Result<std::vector<int64_t>> Metadata::integers(std::string_view key) const {
  return converted<std::vector<int64_t>>(*this, key, "an array of integers",
                                         [](const auto& value) { return as_integers(value); });
}

Result<const std::vector<std::string>*> Metadata::texts(std::string_view key) const {
  return exactly<std::vector<std::string>>(*this, key, "an array of texts");
}

}  // namespace varve::gguf
